"""Measuring some rows, and writing their report beside their runs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from rocekit.claims.claim import Claim, Measurement, Trials
from rocekit.claims.comparison import seeds_named
from rocekit.files import Outputs
from rocekit_sim.report.names import REPORT_FILE

CLAIMS_FILE = "claims.json"
_VERSION = 1


def measure_claims(
    claims: Sequence[Claim],
    trials: Trials,
    on_row: Callable[[Claim, Measurement], None] = lambda claim, result: None,
) -> dict[str, Any]:
    """Returns what ``claims.json`` holds. After an interrupt, the finished rows make a partial report."""
    outputs = Outputs(trials.runs.folder, "claims", [CLAIMS_FILE, REPORT_FILE])
    entries: list[dict[str, Any]] = []
    report = {"version": _VERSION, "claims": entries, "seeds": trials.seeds}
    try:
        for claim in claims:
            result = claim.judge(trials)
            about = {"name": claim.name, "published": claim.published, "target": claim.target}
            entries.append(about | asdict(result))
            on_row(claim, result)
    except KeyboardInterrupt:
        if entries:
            outputs.write_partial(_files(report | {"missing": [it.name for it in claims[len(entries) :]]}))
        raise
    outputs.write(_files(report))
    return report


def _files(report: dict[str, Any]) -> dict[str, bytes]:
    from rocekit_sim.report.page import Page  # It brings matplotlib, which a refusal does not need.

    entries = report["claims"]
    met = sum(entry["met"] for entry in entries)
    page = Page("Claims", f"{met} of {len(entries)} met, on {seeds_named(report['seeds'])}")
    if "missing" in report:
        page.warn(f"The command was interrupted before {', '.join(report['missing'])}.")
    results = {entry["name"]: "met" if entry["met"] else "MISSED" for entry in entries}
    rows = [[it["name"], it["published"], it["target"], results[it["name"]]] for it in entries]
    page.table(["Claim", "Published", "Target", ""], rows)
    for entry in entries:
        page.section(f"{entry['name']}: {results[entry['name']]}", entry["target"])
        page.table(["Figure", "Measured"], [[name, f"{it:.6g}"] for name, it in entry["measured"].items()])
        for table in entry["tables"]:
            page.section(entry["name"], table["title"])
            page.table(table["headings"], table["rows"])
    return page.files(REPORT_FILE) | {CLAIMS_FILE: json.dumps(report, indent=2).encode()}
