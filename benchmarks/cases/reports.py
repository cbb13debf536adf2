"""Signatures, a baseline and each report on logs that are mostly findings."""

import json
from pathlib import Path
from random import Random

from auditor.core.notation import parse_events
from benchmarks.bench import Bench, auditor

_LOST_UPDATE = (
    "A read k version=1; B read k version=1; A write k version=2; A commit; B write k version=3; B commit"
)
_PHANTOM = "A write k version=1; B read k version=1; A rollback; B commit"
_REPORTS = {"JSON": "json", "SARIF": "sarif", "JUnit": "xml", "Markdown": "md"}


def _faulty_runs(path: Path, findings: int) -> None:
    """Every name is fresh, so none is worked out twice. Two runs give four findings."""
    random, stories = Random(2027), [parse_events(_LOST_UPDATE), parse_events(_PHANTOM)]
    with path.open("w") as file:
        for number in range(max(findings // 2, 1)):
            names = {
                "A": f"restock-{random.getrandbits(32):08x}",
                "B": f"checkout@{random.getrandbits(24):06x}",
            }
            for place, event in enumerate(stories[number % 2]):
                own = {
                    "run": f"r{number}",
                    "branch": names[str(event["branch"])],
                    "ts": 1.77e9 + number + place,
                }
                key = {"key": f"stock/{number}"} if "key" in event else {}
                file.write(json.dumps(event | own | key) + "\n")


def run(bench: Bench) -> None:
    findings = bench.size(50_000)
    path = bench.input("faulty-runs.jsonl", _faulty_runs, findings)
    check = bench.time(f"{findings:,} findings: `check`", auditor("check", path), status=1)
    for name, ending in _REPORTS.items():
        command = auditor("check", path, "--report", bench.folder / f"findings.{ending}")
        bench.time(f"with the {name} report", command, against=check, at_most=2, status=1, repeats=1)
    report = bench.folder / "findings.json"
    command = auditor("check", path, "--baseline", report, "--since", "2020-01-01")
    bench.time("with that JSON as baseline, and `--since`", command, against=check, at_most=1.5, repeats=1)
    bench.time("`trend` of that JSON", auditor("trend", report), against=check, at_most=0.5)
    many = bench.input("more-faulty-runs.jsonl", _faulty_runs, 10 * findings)
    label = f"{10 * findings:,} findings: `check`"
    bench.time(label, auditor("check", many), against=check, at_most=11, status=1, repeats=1)
    command = auditor("check", many, "--memory-limit", "1GB", "--report", report)
    bench.time("the same under 1 GB, with the JSON report", command, megabytes=1000, status=1, repeats=1)
