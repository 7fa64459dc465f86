"""The command that measures the project's targets: ``claims``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocekit.commands import options
from rocekit.commands.resuming import resumable
from rocekit.console import note, print_json, stdout
from rocekit.native import use_compiled_simulator
from rocekit.tables import print_table

if TYPE_CHECKING:
    from rocekit.claims.claim import Claim, Measurement


def claims(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    seeds: Annotated[
        list[int] | None, typer.Option("--seed", min=0, help="Repeat it for several; by default 1, 2 and 3.")
    ] = None,
    output: Annotated[
        Path | None, options.output_folder("For the runs and the report; by default in the cache.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Measure the project's targets beside the published figures. Exits 1 if one is missed."""
    use_compiled_simulator()
    from rocekit.claims.claim import Trials
    from rocekit.claims.registry import select_claims
    from rocekit.claims.report import CLAIMS_FILE, measure_claims
    from rocekit_sim.report.names import REPORT_FILE

    chosen = select_claims(names or [])
    with resumable("claims", output, jobs, scheduler) as runs:
        trials = Trials(list(dict.fromkeys(seeds or [1, 2, 3])), runs)
        report = measure_claims(chosen, trials) if as_json else measure_claims(chosen, trials, _print_row)
    note(f"Wrote {runs.folder / REPORT_FILE}, with {CLAIMS_FILE} beside it.")
    if as_json:
        counts = {"simulated": len(runs.made), "reused": len(runs.reused)}
        print_json(report | counts | {"report": runs.folder / REPORT_FILE})
    if not all(entry["met"] for entry in report["claims"]):
        raise typer.Exit(1)


def _print_row(claim: "Claim", result: "Measurement") -> None:
    stdout.print(f"{claim.name}: {'met' if result.met else 'MISSED'}", style="bold")
    stdout.print(f"Published: {claim.published}\nTarget: {claim.target}\n")
    for table in result.tables:
        stdout.print(table.title, soft_wrap=True)
        print_table(table.headings, table.rows)
        stdout.print()
