"""The commands on congestion control: ``tune`` and ``closed-loop``."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from rocekit.commands import options
from rocekit.commands.options import Json
from rocekit.commands.resuming import resumable
from rocekit.console import note, print_json, progress, stdout, warn
from rocekit.files import check_file, output_file
from rocekit.native import use_compiled_simulator
from rocekit.tables import print_table
from rocekit_spec import units
from rocekit_spec.errors import InputError

_LINK_OPTIONS = ["rate", "rtt", "flows", "simulate", "sender_qp"]
_SEARCH_OPTIONS = ["budget", "seed", "jobs", "scheduler"]


def tune(
    context: typer.Context,
    rate: Annotated[str, typer.Option(help="The link's rate.")] = "40Gbps",
    rtt: Annotated[str, typer.Option(help="The base RTT.")] = "8us",
    flows: Annotated[
        str, typer.Option(help="How many long flows share the link: a number or a range.")
    ] = "2-64",
    simulate: Annotated[bool, typer.Option(help="Try nine pairs of gains on simulated incasts.")] = True,
    sender_qp: Annotated[
        Literal["learnt", "told"], typer.Option(help="How the switch gets the sender's QP.")
    ] = "learnt",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .png, .svg or .pdf file for the stable region. With --scheme, a folder."
        ),
    ] = None,
    schemes: Annotated[
        list[str] | None,
        typer.Option(
            "--scheme",
            metavar="NAME",
            help="Search the settings of dcqcn, timely, hpcc, irn, pacc, netcc, lcc or sack. Repeatable.",
        ),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="How many settings a search tries; by default 40.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="A search's first seed: 100, the default, or more.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: Json = False,
) -> None:
    """Propose PACC's gains for a link, and plot where they are stable; or search a scheme's settings."""
    if schemes:
        _refuse(context, _LINK_OPTIONS, "is for PACC's gains, and a search has its own cells: leave it out")
        _search(schemes, budget, seed, output, jobs, scheduler, as_json)
        return
    _refuse(context, _SEARCH_OPTIONS, "is for a search: add --scheme NAME, or leave it out")
    if not (counts := re.fullmatch(r"\s*(\d{1,9})(?:\s*(?:-|\.\.)\s*(\d{1,9}))?\s*", flows)):
        raise InputError(f"--flows {flows}: give a number or a range, such as 16 or 2-64")
    kind = options.picture_kind(output) if output else ""
    link = units.parse_rate_bps(rate), units.parse_time_ns(rtt), int(counts[1]), int(counts[2] or counts[1])
    if output:
        check_file(output)
    if simulate:
        use_compiled_simulator()
    from rocekit.congestion import tuning

    with progress("Simulating", tuning.SIMULATED_POINTS) as advance:
        result = tuning.tune(*link, simulated=simulate, sender_qp=sender_qp, on_point=lambda: advance(1))
    if output:
        with output_file(output) as draft:
            draft.write_bytes(result.plot(kind))
    summary = result.summary()
    if summary["holds"] is False:
        warn("none of the simulated gains held, so the proposal rests on the linear analysis alone.")
    if as_json:
        print_json(summary)
        return
    if result.points:
        headings = ["kp", "ki", "Linear analysis", "Utilisation", "Jain", "Mean queue, KB", ""]
        rows = [
            [
                *(f"{gain:.3g}" for gain in (point.kp, point.ki)),
                "stable" if point.linearly_stable else "unstable",
                f"{point.utilisation:.1%}",
                f"{point.jain:.3f}",
                f"{point.queue_bytes / 1000:,.0f}",
                "holds" if point.holds else "misses",
            ]
            for point in result.points
        ]
        print_table(headings, rows)
    settings = result.settings
    told = " --set pacc.sender_qp=told" if sender_qp == "told" else ""
    drain = units.format_time(settings.drain_time)
    registers = (f"{name} = {result.registers[name]}" for name in ("period", "excess_gain", "queue_gain"))
    rows = [
        ["Proposed", f"kp {settings.kp:.3g}, ki {result.ki:.3g}, every {units.format_time(settings.period)}"],
        ["Simulator", f"--cc pacc --set pacc.kp={settings.kp} --set pacc.drain_time={drain}{told}"],
        ["Registers", ", ".join(registers)],
    ]
    print_table([], rows)


def _refuse(context: typer.Context, names: list[str], why: str) -> None:
    for name in names:
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            raise InputError(f"--{name.replace('_', '-')} {why}")


def _search(
    schemes: list[str],
    budget: int | None,
    seed: int | None,
    output: Path | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    use_compiled_simulator()
    from rocekit.claims.cells import FIRST_TUNING_SEED
    from rocekit.claims.search import BUDGET
    from rocekit.claims.tuned import TUNED_FILE, tune_schemes

    with resumable("tune", output, jobs, scheduler) as runs:
        seed = FIRST_TUNING_SEED if seed is None else seed
        found = tune_schemes([it.lower() for it in schemes], runs, budget=budget or BUDGET, seed=seed)
    note(f"Wrote {runs.folder / TUNED_FILE}.")
    entries = [
        {"scheme": scheme, "course": course, **asdict(it)}
        for scheme, courses in found.items()
        for course, it in courses.items()
    ]
    if as_json:
        counts = {"simulated": len(runs.made), "reused": len(runs.reused)}
        print_json({"tuned": entries, "file": runs.folder / TUNED_FILE} | counts)
        return
    rows = [
        [
            f"{it['scheme']} on the {it['course']}",
            str(it["tried"]),
            "they leave flows unfinished" if it["percent_better"] is None else str(it["percent_better"]),
            " ".join(f"--set {name}={value}" for name, value in it["settings"].items()) or "the defaults",
        ]
        for it in entries
    ]
    print_table(["", "Tried", "% better than the defaults", "Best"], rows)


def closed_loop(
    cc: Annotated[str, typer.Argument(metavar="CORE", help="pacc, netcc or lcc.")],
    senders: Annotated[int, typer.Option(help="The incast's senders.")] = 8,
    assignments: options.Settings = None,
    as_json: Json = False,
) -> None:
    """Run an incast on the Verilated congestion cores, and again on the models. Exits 1 if they differ."""
    use_compiled_simulator()
    from rocekit.congestion.closed_loop import close_loop
    from rocekit.network.changes import scenario_changes

    result = close_loop(cc, senders, scenario_changes("incast", None, None, assignments))
    if as_json:
        print_json(result)
    else:
        rows = [
            [name.replace("_", " "), *(f"{round(result[run][name], 4):,}" for run in ("models", "verilog"))]
            for name in result["models"]
        ]
        print_table(["", "Models", "Verilog"], rows)
        stdout.print(
            f"{result['cores']} cores took {result['events']:,} events. The queue and every flow's rate "
            f"{'are equal at all' if result['equal'] else 'DIFFER at some'} of {result['steps']} steps."
        )
    if not result["equal"]:
        raise typer.Exit(1)
