"""Executors on a real store, which know what happened, and the ways in which real logs degrade their record.

Nothing here uses the auditor's definitions. An episode is harmed if a committed branch really used a write
that was rolled back, or erased a committed one. `python -m tests.support.episodes` prints the manual's table.
"""

import json
import random
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import auditor

EPOCH_MS = 1_800_000_000_000
HOSTS = 3
SKEW_MS = 100


class Store:
    """Keeps a stack of writes for each key. A rollback takes a branch's own out again."""

    def __init__(self, keys, new_value):
        self.stacks = {key: [{"key": key, "version": 0, "value": new_value(), "by": None}] for key in keys}
        self.numbers = {key: count(1) for key in keys}
        self.holders = {}
        self.new_value = new_value

    def draft(self, key, branch):
        return {"key": key, "version": next(self.numbers[key]), "value": self.new_value(), "by": branch}


class Branch:
    def __init__(self, name, store, rng):
        self.name, self.store, self.rng = name, store, rng
        self.saw, self.drafts, self.erased, self.committed = {}, {}, [], False

    def plan(self):
        keys = self.rng.sample(sorted(self.store.stacks), self.rng.randint(1, 3))
        return [(key, self.rng.random() < 0.6) for key in keys]

    def read(self, key):
        self.saw[key] = self.store.stacks[key][-1]
        return {"op": "read", **self.saw[key]}

    def write(self, key, at_once):
        self.drafts[key] = self.store.draft(key, self)
        if at_once:
            self._publish(key)
        return {"op": "write", **self.drafts[key]}

    def end(self, commits, at_once):
        self.committed = commits
        for key, draft in self.drafts.items():
            if commits and not at_once:
                self._publish(key)
            elif at_once and not commits:
                self.store.stacks[key].remove(draft)
        return {"op": "commit" if commits else "rollback"}

    def _publish(self, key):
        stack = self.store.stacks[key]
        if self.saw[key] in stack:
            self.erased += stack[stack.index(self.saw[key]) + 1 :]
        stack.append(self.drafts[key])

    @property
    def is_harmed(self):
        used_a_loser = any(write["by"] and not write["by"].committed for write in self.saw.values())
        return self.committed and (used_a_loser or any(write["by"].committed for write in self.erased))


def _work(branch, plan, at_once):
    for key, writes in plan:
        yield branch.read(key)
        if writes:
            yield branch.write(key, at_once)


def validating(branch):
    yield from _work(branch, branch.plan(), at_once=False)
    is_fresh = all(branch.store.stacks[key][-1] is write for key, write in branch.saw.items())
    yield branch.end(is_fresh and branch.rng.random() < 0.7, at_once=False)


def locking(branch):
    plan, holders = branch.plan(), branch.store.holders
    while any(key in holders for key, _ in plan):
        yield None
    holders.update({key: branch for key, _ in plan})
    yield from _work(branch, plan, at_once=True)
    ending = branch.end(branch.rng.random() < 0.7, at_once=True)
    for key, _ in plan:
        del holders[key]
    yield ending


def careless(at_once):
    def protocol(branch):
        yield from _work(branch, branch.plan(), at_once)
        yield branch.end(branch.rng.random() < 0.7, at_once)

    return protocol


PROTOCOLS = {"on-commit": (validating, careless(False)), "at-once": (locking, careless(True))}


def episode(number, protocol, rng, few_values):
    """Its events, and whether it was harmed."""
    new_value = (lambda: rng.choice("ab")) if few_values else (lambda: f"{rng.getrandbits(48):012x}")
    store = Store([f"account/{number}/{name}" for name in "xyz"], new_value)
    branches = [Branch(f"b{each}", store, rng) for each in range(4)]
    running, events = {branch: protocol(branch) for branch in branches}, [{"branch": "root", "op": "spawn"}]
    unspawned = set(branches)
    while running:
        branch = rng.choice(list(running))
        if branch in unspawned:
            unspawned.remove(branch)
            events.append({"branch": branch.name, "op": "spawn", "parent": "root"})
        elif (event := next(running[branch], False)) is False:
            del running[branch]
        elif event:
            events.append(
                {"branch": branch.name} | {name: cell for name, cell in event.items() if name != "by"}
            )
    now = EPOCH_MS + number * 60_000
    events = [*events, {"branch": "root", "op": "commit"}]
    for seq, event in enumerate(events, 1):
        now += rng.randint(1, 500)
        event |= {"run": f"e{number}", "seq": seq, "ts": now, "host": 0}
    return events, any(branch.is_harmed for branch in branches)


def _without(field):
    return lambda events, rng: [
        {name: cell for name, cell in each.items() if name != field} for each in events
    ]


def _on_hosts(events, rng):
    events = _without("seq")(events, rng)
    return [
        each | {"host": 0 if each["branch"] == "root" else int(each["branch"][-1]) % HOSTS} for each in events
    ]


def _run_per_request(events, rng):
    events = _without("parent")(_without("seq")(events, rng), rng)
    return [each | {"run": f"{each['run']}-{each['branch']}"} for each in events if each["branch"] != "root"]


def _sandboxes(events, rng):
    return [each | {"key": each["key"].rpartition("/")[2]} if "key" in each else each for each in events]


def _seq_per_process(events, rng):
    counters = [count(rng.randint(1, 300)) for _ in range(HOSTS)]
    return [each | {"seq": next(counters[each["host"]])} for each in _on_hosts(events, rng)]


def _skewed_clocks(events, rng):
    offsets = [rng.randint(0, SKEW_MS) for _ in range(HOSTS)]
    return [each | {"ts": each["ts"] + offsets[each["host"]]} for each in _on_hosts(events, rng)]


def _delivered_twice(events, rng):
    return [each for event in _without("seq")(events, rng) for each in [event] * rng.choice((1, 1, 1, 2))]


def _cut(events, rng):
    """The export begins and ends in the middle of an episode."""
    return events[rng.randint(3, 12) : -rng.randint(3, 12)]


# In the order in which they are applied.
DEGRADATIONS = {
    "ideal": lambda events, rng: events,
    "no-versions": _without("version"),
    "few-values": _without("version"),
    "no-values": lambda events, rng: _without("value")(_without("version")(events, rng), rng),
    "versions-on-reads": lambda events, rng: [
        each if each["op"] == "read" else _without("version")([each], rng)[0] for each in events
    ],
    "schema-version": lambda events, rng: [
        each | {"version": 3} if "key" in each else each for each in events
    ],
    "sandboxes": _sandboxes,
    "run-per-request": _run_per_request,
    "seq-per-process": _seq_per_process,
    "skewed-clocks": _skewed_clocks,
    "whole-seconds": lambda events, rng: [
        each | {"ts": each["ts"] // 1000 * 1000} for each in _on_hosts(events, rng)
    ],
    "delivered-twice": _delivered_twice,
    "cut": _cut,
}


def score(styles, visible, declared, seed=0, episodes=60):
    """Counts of right, undecided, false alarm and false clean."""
    rng, events, truth = random.Random(seed), [], {}
    for number in range(episodes):
        is_correct = number % 2 == 0 or number == episodes - 1
        logged, harmed = episode(number, PROTOCOLS[visible][not is_correct], rng, "few-values" in styles)
        assert not (is_correct and harmed)
        events += logged
        if is_correct or harmed:
            truth[f"e{number}"] = harmed
    for style in (style for style in DEGRADATIONS if style in styles):
        events = DEGRADATIONS[style](events, rng)
    keys = {"*": {"shared": "sandboxes" not in styles, "visible": visible}} if declared else {}
    settings = {"keys": keys, "clock_skew": SKEW_MS / 1000 * ("skewed-clocks" in styles)}
    report = _audit(events, settings)
    convicted, doubted = (
        {each.run.partition("-")[0] for each in report.findings if holds(each)}
        for holds in (lambda each: each.severity == "error", lambda each: each.undecided)
    )
    tally = Counter()
    for name, harmed in truth.items():
        if name in convicted:
            tally["right" if harmed else "false alarm"] += 1
        elif name in doubted:
            tally["undecided"] += 1
        elif harmed:
            # A gap names no run, so it takes an audit of this episode alone to tell whether it is passed.
            alone = _audit([each for each in events if each["run"].partition("-")[0] == name], settings)
            tally["false clean" if alone.verdict == "clean" else "undecided"] += 1
        else:
            tally["right"] += 1
    return tally


def _audit(events, settings):
    with tempfile.TemporaryDirectory() as folder:
        for host in {event["host"] for event in events}:
            lines = (json.dumps(event) + "\n" for event in events if event["host"] == host)
            Path(folder, f"host{host}.jsonl").write_text("".join(lines))
        report = auditor.audit(folder, auditor.Config(), **settings)
    assert not report.problems
    return report


if __name__ == "__main__":
    print(
        "| style | episodes | right | undecided | declared: right | declared: undecided | wrong "
        "|\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for style in DEGRADATIONS:
        plain, declared = (
            sum((score([style], visible, each, episodes=400) for visible in PROTOCOLS), Counter())
            for each in (False, True)
        )
        wrong = sum(tally["false alarm"] + tally["false clean"] for tally in (plain, declared))
        cells = (
            style,
            plain.total(),
            plain["right"],
            plain["undecided"],
            declared["right"],
            declared["undecided"],
            wrong,
        )
        print(f"| {' | '.join(map(str, cells))} |")
