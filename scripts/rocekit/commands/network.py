"""The commands that run the network simulator: ``sim`` and ``sweep``."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocekit.commands import options
from rocekit.commands.options import Json
from rocekit.console import note, print_json, progress_by_share, stdout, warn
from rocekit.native import choose_simulator, refuse_before_compiling, use_compiled_simulator
from rocekit.network.interrupts import Interrupts
from rocekit.tables import print_table
from rocekit_spec.errors import InputError

if TYPE_CHECKING:
    from rocekit.network.results import RunResults
    from rocekit.network.sweep import Sweep
    from rocekit_sim.scenario.loading import Scenario

Seeds = Annotated[
    str | None,
    typer.Option(
        metavar="N|A-B|A,B,C", help="Several seeds, for confidence intervals: N counts from --seed."
    ),
]
Pdf = Annotated[bool, typer.Option("--pdf", help="Write each plot as PDF, beside its SVG and CSV.")]
_Changes = Callable[[], dict[str, object]]


def sim(
    source: options.Source = None,
    topology: options.TopologyFile = None,
    flows: options.FlowFile = None,
    recovery: options.Recovery = None,
    cc: options.Control = None,
    flow_control: options.FlowControl = None,
    routing: options.Routing = None,
    preset: options.Preset = None,
    seed: options.Seed = None,
    seeds: Seeds = None,
    assignments: options.Settings = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for flows.csv and the report.")
    ] = None,
    pdf: Pdf = False,
    jobs: options.Jobs = None,
    as_json: Json = False,
) -> None:
    """Simulate a network, packet by packet."""
    if pdf and not output:
        raise InputError("--pdf needs a folder for the plots: add -o DIR")
    named = {"recovery": recovery, "cc": cc, "flow_control": flow_control, "routing": routing, "seed": seed}
    changes = _changes(source, topology, flows, assignments, preset=preset, **named)
    if seeds is None:
        _run_once(source, changes, output, pdf, as_json)
        return
    with nullcontext(output) if output else tempfile.TemporaryDirectory() as folder:
        plan = _plan_sweep(source, changes, [], seeds, Path(folder), job="sim", pdf=pdf, brief=not output)
        _run_sweep(plan, jobs, None, as_json)


def sweep(
    vary: Annotated[list[str], typer.Option(metavar="NAME=A,B,C", help="Repeat it for every combination.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder. Matching runs are reused.")],
    source: options.Source = None,
    topology: options.TopologyFile = None,
    flows: options.FlowFile = None,
    recovery: options.Recovery = None,
    cc: options.Control = None,
    flow_control: options.FlowControl = None,
    routing: options.Routing = None,
    preset: options.Preset = None,
    seed: options.Seed = None,
    seeds: Seeds = None,
    assignments: options.Settings = None,
    pdf: Pdf = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: Json = False,
) -> None:
    """Simulate many settings of a scenario, and compare them."""
    named = {"recovery": recovery, "cc": cc, "flow_control": flow_control, "routing": routing, "seed": seed}
    changes = _changes(source, topology, flows, assignments, preset=preset, **named)
    plan = _plan_sweep(source, changes, vary, seeds, output, job="sweep", pdf=pdf, brief=False)
    _run_sweep(plan, jobs, scheduler, as_json)


def _changes(
    source: str | None,
    topology: Path | None,
    flows: Path | None,
    assignments: list[str] | None,
    **named: object,
) -> _Changes:
    """For later: reading them imports the simulator, which must first be chosen."""

    def read() -> dict[str, object]:
        from rocekit.network.changes import scenario_changes

        return scenario_changes(source, topology, flows, assignments, **named)

    return read


def _run_once(source: str | None, changes: _Changes, output: Path | None, pdf: bool, as_json: bool) -> None:
    def load() -> "tuple[Scenario, RunResults | None]":
        from rocekit.network.results import RunResults
        from rocekit_sim.scenario.loading import load_scenario

        scenario = load_scenario(source, changes())
        return scenario, RunResults(scenario, output, pdf=pdf) if output else None

    def rehearse() -> None:
        scenario = load()[0]
        from rocekit_sim.scenario.simulation import check

        check(scenario)

    refuse_before_compiling(rehearse)
    choose_simulator()
    scenario, results = load()
    use_compiled_simulator()  # Why it runs as plain Python matters only to a scenario that is accepted.
    from rocekit_sim.report.names import REPORT_FILE
    from rocekit_sim.report.summary import summary_rows, warnings
    from rocekit_sim.scenario.simulation import simulate

    with Interrupts(lambda: None) as interrupts:
        with progress_by_share("Simulating") as show:
            run = simulate(scenario, show, interrupted=lambda: bool(interrupts.caught))
        if results:
            note(f"Wrote {results.write(run) / REPORT_FILE}, with its plots, tables and scenario beside it.")
        if as_json:
            print_json(run.summary)
        else:
            print_table([], summary_rows(run.summary))
        warn(*warnings(run.summary))


def _plan_sweep(
    source: str | None,
    changes: _Changes,
    vary: list[str],
    seeds: str | None,
    folder: Path,
    *,
    job: str,
    pdf: bool,
    brief: bool,
) -> "Sweep":
    def plan() -> "Sweep":
        from rocekit.network.changes import sweep_settings

        fixed = changes()
        varied = sweep_settings(source, fixed, vary, seeds)
        from rocekit.network.sweep import Sweep

        return Sweep(source, fixed, varied, folder, job=job, pdf=pdf, brief=brief)

    refuse_before_compiling(lambda: plan().check())
    choose_simulator()
    return plan()


def _run_sweep(plan: "Sweep", jobs: int | None, scheduler: str | None, as_json: bool) -> None:
    from rocekit_sim.report import comparison
    from rocekit_sim.report.names import REPORT_FILE, RUNS_FILE, SETTINGS_FILE

    use_compiled_simulator()
    count, folder = len(plan.points), None if plan.brief else plan.folder
    if reused := count - len(plan.pending):
        note(f"{reused} of {count} runs are already in {folder}.")
    try:
        with progress_by_share(f"Simulating {count - reused:,} runs") as show:
            runs = plan.run(jobs=jobs, scheduler=scheduler, on_progress=show)
    except KeyboardInterrupt:
        kept = f" {count - len(plan.pending)} of {count} runs are in {folder}, and the same command goes on."
        note(f"Stopped.{kept if folder else ' With -o DIR, the runs that have finished are kept.'}")
        if plan.compared_in:
            note(f"Wrote a partial comparison, {plan.compared_in / REPORT_FILE}.")
        raise
    if folder:
        note(f"Wrote {folder / REPORT_FILE}, with its plots, {SETTINGS_FILE} and {RUNS_FILE} beside it.")
    settings = comparison.group_seeds(runs)
    if as_json:
        entries = [
            {"varied": run.varied, "folder": folder and folder / run.folder, **run.summary} for run in runs
        ]
        result = {"runs": entries, "settings": [setting.as_json() for setting in settings], "reused": reused}
        print_json(result | {"report": folder and folder / REPORT_FILE})
    elif meaning := comparison.interval_note(settings):
        print_table(*comparison.settings_table(settings))
        stdout.print(meaning)
    else:
        print_table(*comparison.runs_table(runs))
    warn(*comparison.shared_warnings(runs))
