"""Long logs that are hard to cut up: many unrelated random runs, taking turns as one run or on one store."""

import random
from collections import defaultdict

import networkx as nx

from tests.support.wild import hot_run, wild_run

_NAMES = ("branch", "parent", "source", "key", "based_on")


def busy_run(seed, length=400):
    """Workers that commit again and again on a store with numbered versions, and sometimes get it wrong."""
    rng = random.Random(seed)
    events, versions, drawn, sent, waiting = [], dict.fromkeys("xyz"[: rng.randint(1, 3)], 0), 0, 0, []
    workers, children, care = ["root", *"AB"[: rng.randint(0, 2)]], [], rng.choice((0.85, 0.97))
    ops = {"read": 6, "write": 4, "commit": 7, "spawn": 2, "end": 4, "other": 3}
    parents, weights = {}, [weight * rng.choice((1, 1, 2)) for weight in ops.values()]
    outsider, outsider_writes = {"branch": "outsider", "external": rng.random() < 0.6}, rng.choice((0, 0.1))
    for _ in range(length):
        [op], branch = rng.choices(list(ops), weights), rng.choice(workers + children * 2)
        key = rng.choice(list(versions))
        if op == "read":
            behind = 0 if rng.random() < care else min(versions[key], rng.choice((1, 1, 2, 6)))
            flags = {flag: True for flag in ("pinned", "refresh") if rng.random() < 0.1}
            events.append({"branch": branch, "op": op, "key": key, "version": versions[key] - behind} | flags)
            if rng.random() < 0.15:
                events[-1] |= outsider
        elif op == "write":
            versions[key] += rng.random() < 0.97
            label = {"commutes": "sum"} if key == "z" and rng.random() < 0.8 else {}
            events.append({"branch": branch, "op": op, "key": key, "version": versions[key]} | label)
            if rng.random() < outsider_writes:
                events[-1] |= outsider
        elif op == "commit" and branch in workers:
            events.append({"branch": branch, "op": op})
        elif op == "spawn":
            children.append(f"c{len(events)}")
            parents[children[-1]] = branch
            events.append(
                {"branch": children[-1], "op": op, "parent": branch if rng.random() < care else None}
            )
        elif op == "end" and children:
            child = children.pop(rng.randrange(len(children)))
            end = rng.choice(("merge", "merge", "commit", "rollback", "diverge", "select"))
            merge = {"branch": rng.choice([parents[child]] * 9 + workers), "source": child}
            events.append({"op": end} | (merge if end == "merge" else {"branch": child}))
        elif op == "other":
            match rng.randrange(5):
                case 0:
                    drawn += 1 if rng.random() < care else rng.choice((0, 2))
                    events.append({"branch": branch, "op": "increment", "key": "n", "value": drawn})
                case 1:
                    waiting.append(sent := sent + 1)
                    events.append({"branch": branch, "op": "send", "key": "q", "id": sent})
                case 2 if waiting:
                    taken = waiting.pop(0 if rng.random() < care else -1)
                    events.append({"branch": branch, "op": "receive", "key": "q", "id": taken})
                case 3:
                    events.append({"branch": branch, "op": "call", "key": "pay", "id": len(events) // 9})
                case 4 if children:
                    hold = {"branch": rng.choice(children), "key": "door"}
                    events += [hold | {"op": "lock"}] + [hold | {"op": "release"}] * (rng.random() < care)
    # One that speculates is no worker that only looks at records, so the log has one reading.
    events = [{"branch": worker, "op": "select"} for worker in workers] + events
    if rng.random() < 0.7:
        events = [{"branch": worker, "op": "spawn"} for worker in workers] + events
    return events


MAKERS = {
    "wild": wild_run,
    "counted": lambda seed: wild_run(seed, 50, ("counted",)),
    "hot": hot_run,
    "busy": busy_run,
}


def long_log(maker, seed, stories=20, runs=1):
    """Each story has names of its own. Over several runs, its families of branches share its keys."""
    rng = random.Random(seed)
    waiting = [_renamed(MAKERS[maker](seed * stories + story), f"s{story}-") for story in range(stories)]
    turns = [events for events in waiting for _ in events]
    rng.shuffle(turns)
    events = [events.pop(0) for events in turns]
    if runs == 1:
        return [event | {"run": "long", "seq": seq} for seq, event in enumerate(events, 1)]
    families = nx.utils.UnionFind()
    for event in events:
        families.union(event["branch"], event.get("parent") or event.get("source") or event["branch"])
    run_of = defaultdict(lambda: f"run-{rng.randrange(runs)}")
    return [
        event | {"run": run_of[families[event["branch"]]], "ts": 1_800_000_000 + at}
        for at, event in enumerate(events)
    ]


def _renamed(events, prefix):
    renamed = []
    for event in events:
        event = {name: prefix + cell if cell and name in _NAMES else cell for name, cell in event.items()}
        if event["op"] == "scan" and "value" in event:
            event["value"] = [prefix + key for key in event["value"]]
        renamed.append({name: cell for name, cell in event.items() if name not in ("run", "seq")})
    return renamed
