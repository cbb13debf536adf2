"""Logs that are larger than the memory limit."""

from pathlib import Path

from benchmarks import shapes
from benchmarks.bench import Bench, auditor
from benchmarks.traces import one_run, requests

_JSON = ("--output-format", "json")


def run(bench: Bench) -> None:
    for shape, smaller, larger, factor in (
        ("requests on one store", requests(bench, 1_666_667), requests(bench, 16_666_667), 10),
        ("transfers that keys join", _transfers(bench, 1_000_000), _transfers(bench, 5_000_000), 5),
    ):
        before = None
        for label, path in (("5 million events", smaller), (f"{5 * factor} million events", larger)):
            check, target = auditor("check", path, *_JSON, "--memory-limit", "2GB"), before and 1.2 * factor
            before = bench.time(
                f"{shape}: {label}",
                check,
                against=before,
                at_most=target,
                megabytes=2000,
                status=1,
                repeats=1,
            )
    racing = bench.input("long-race.jsonl", shapes.racing_requests, bench.size(500_000))
    for shape, path in (("one run of 5 million events", one_run(bench)), ("a racing key", racing)):
        whole = bench.time(f"{shape}, whole", auditor("check", path, *_JSON), status=1, repeats=1)
        check = auditor("check", path, *_JSON, "--memory-limit", "1GB")
        bench.time(f"{shape}, under 1 GB", check, against=whole, megabytes=1000, status=1, repeats=1)


def _transfers(bench: Bench, count: int) -> Path:
    return bench.input(f"{count}-transfers.jsonl", shapes.transfers, bench.size(count))
