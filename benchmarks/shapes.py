"""Traces that would be quadratic, or overflow a stack, if the rules were read pair by pair."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.traces import simulate

Event = dict[str, object]


def write_run(path: Path, shape: Callable[[int], Iterator[Event]], size: int) -> None:
    with path.open("w") as file:
        for seq, event in enumerate(shape(size), 1):
            print(json.dumps({"run": "run-1", "seq": seq, **event}, separators=(",", ":")), file=file)


def _event(number: int | str, op: str, **fields: object) -> Event:
    return {"branch": f"plan-{number}", "op": op, **fields}


def _access(number: int | str, op: str, key: str, version: int, **fields: object) -> Event:
    return _event(number, op, key=key, version=version, value={"total": version}, **fields)


def stale_siblings(siblings: int) -> Iterator[Event]:
    for number in range(siblings):
        yield _event(number, "spawn", parent="root")
        yield _access(number, "read", "budget", 0)
    for number in range(siblings):
        yield _access(number, "write", "budget", number + 1)
        yield _event(number, "commit")


def commuting_writes(writes: int) -> Iterator[Event]:
    """A hundred branches at a time each add to one total ten times; an outsider reads between rounds."""
    version = 0
    for first in range(0, writes // 10, 100):
        for number in range(first, first + 100):
            yield _event(number, "spawn", parent="root")
            yield _access(number, "read", "total", version, commutes="sum")
        for number in [*range(first, first + 100)] * 10:
            version += 1
            yield _access(number, "write", "total", version, commutes="sum")
        yield from (_event(number, "commit") for number in range(first, first + 100))
        yield _access("dashboard", "read", "total", version, external=True)


def spawn_chain(depth: int) -> Iterator[Event]:
    """The first branch reads a loser's write, so the taint runs down the whole chain."""
    yield _access("loser", "write", "draft", 1)
    yield _access(0, "read", "draft", 1)
    yield _event("loser", "rollback")
    for number in range(depth):
        yield _access(number, "read", "plan", number)
        yield _access(number, "write", "plan", number + 1)
        yield _access(number, "read", "result", 0)
        yield _event(number + 1, "spawn", parent=f"plan-{number}")
    yield _access(depth, "write", "result", 1)
    yield from (_event(number, "commit") for number in range(depth, -1, -1))


def merge_chain(depth: int) -> Iterator[Event]:
    """Each branch reads the old plan, takes in the one before it, and overwrites the plan."""
    yield from (_access(number, "read", "plan", 0) for number in range(depth))
    for number in range(depth):
        if number:
            yield _event(number, "merge", source=f"plan-{number - 1}")
        yield _access(number, "write", "plan", number + 1)
    yield _event(depth - 1, "commit")


def one_component(events: int) -> Iterator[Event]:
    """A ring of write skews: each branch reads the slot that the next one writes."""
    branches = events // 4
    for number in range(branches):
        yield _access(number, "read", f"slot:{(number + 1) % branches}", 0)
        yield _event(number, "select")
    for number in range(branches):
        yield _access(number, "write", f"slot:{number}", 1)
        yield _event(number, "commit")


def scans_and_inserts(count: int) -> Iterator[Event]:
    """Each branch searches the prefix, and then adds to it."""
    for number in range(count):
        yield _event(number, "scan", key="memories/")
        yield _access(number, "write", f"memories/{number}", 1)
        yield _event(number, "commit")


def scans_then_inserts(count: int) -> Iterator[Event]:
    """All search before any adds, so each misses every other."""
    yield from (_event(number, "scan", key="memories/", value=[]) for number in range(count))
    for number in range(count):
        yield _access(number, "write", f"memories/{number}", 1)
        yield _event(number, "commit")


def one_lock(times: int) -> Iterator[Event]:
    """A lease that is taken in turn. Every thousandth holder loses it, and writes all the same."""
    for number in range(times):
        yield _event(number, "lock", key="lease", id=number)
        if number % 1000 == 999:
            yield _event("reaper", "release", key="lease", id=number, external=True)
            yield _access(number, "write", "result", number)
        yield _event(number, "commit")


def one_channel(messages: int) -> Iterator[Event]:
    """Every thousandth message is passed over."""
    for number in range(messages):
        yield _event("producer", "send", key="inbox", id=number, auditor_delivery="in-order", external=True)
        if number % 1000:
            yield _event("consumer", "receive", key="inbox", id=number, external=True)


def cached_approvals(count: int) -> Iterator[Event]:
    """One branch reads every version of a key, each time from a cache too, and acts on an old approval."""
    yield _access("reviewer", "read", "head", 0)
    yield _access("reviewer", "write", "approval", 1, based_on="head")
    yield _event("reviewer", "commit")
    for number in range(1, count):
        yield _access("coder", "write", "head", number, external=True)
        yield from (_access("merger", "read", "head", version) for version in (number, number - 1))
        yield _access("merger", "read", "approval", 1)
        yield _event("merger", "call", key="merge", id=number)
    yield _event("merger", "commit")


def _write_runs(path: Path, events: Iterator[tuple[int, Event]]) -> None:
    with path.open("w") as file:
        for seq, (run, event) in enumerate(events):
            print(json.dumps({"run": f"run-{run}", "seq": seq, **event}, separators=(",", ":")), file=file)


def skewed_runs(path: Path, runs: int) -> None:
    _write_runs(path, ((run, event) for run in range(runs) for event in one_component(8)))


def racing_requests(path: Path, requests: int) -> None:
    """They come in pairs that read one version and both write."""

    def events() -> Iterator[tuple[int, Event]]:
        for first in range(0, requests, 2):
            yield from ((run, _access("handler", "read", "stock", first)) for run in (first, first + 1))
            for run in (first, first + 1):
                yield run, _access("handler", "write", "stock", run + 1)
                yield run, _event("handler", "commit")

    _write_runs(path, events())


def transfers(path: Path, requests: int) -> None:
    """Each changes two of 50,000 accounts, so keys join them all. One in 10,000 reads an old version."""
    rng, versions = random.Random(2027), [0] * 50_000

    def events() -> Iterator[tuple[int, Event]]:
        for run in range(requests):
            for account in rng.sample(range(len(versions)), 2):
                seen = max(versions[account] - (rng.random() < 0.00005), 0)
                versions[account] += 1
                yield run, _access("handler", "read", f"account/{account}", seen)
                yield run, _access("handler", "write", f"account/{account}", versions[account])
            yield run, _event("handler", "commit")

    _write_runs(path, events())


def small_files(folder: Path, files: int) -> None:
    whole = folder.with_suffix(".jsonl")
    simulate(whole, "--runs", files, "--faulty", 0.02, "--fault", "all")
    folder.mkdir(exist_ok=True)
    with whole.open() as lines:
        for run, events in groupby(lines, lambda line: json.loads(line)["run"]):
            (folder / f"{run}.jsonl").write_text("".join(events))
    whole.unlink()
