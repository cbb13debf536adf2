"""Spreads taint from bad observations through writes, messages, merges and spawns."""

from typing import NamedTuple

import numpy as np

from auditor.columns.arrays import NEVER, NONE, Ints, changes, least, marked, pair, pick, sort_order, where
from auditor.columns.forest import roots
from auditor.core.vocabulary import Op
from auditor.facts.protocol import Facts


class Taint(NamedTuple):
    """The events at which taint enters a branch, by branch and then in order."""

    event: Ints
    seed: Ints
    """The nearest seed that reaches it, as a place in `seeds`."""
    carrier: Ints
    """The tainted event before it on that path; `NEVER` for a seed."""


class Handovers(NamedTuple):
    """Each event that takes in another branch's work, that branch, and when it gave it."""

    entry: Ints
    giver: Ints
    given: Ints


def spread_taint(facts: Facts, seeds: Ints) -> Taint:
    """`seeds` are the events from which their branches are tainted."""
    return spread_over(facts.branch, _handovers(facts, seeds), seeds) if len(seeds) else Taint(*[seeds] * 3)


def spread_over(branch: Ints, handovers: Handovers, seeds: Ints) -> Taint:
    """`branch` is by event."""
    events, starts, sources, targets = _contacts(branch, handovers, seeds)
    carrier = _search(len(events), starts, sources, targets)
    seed = least(len(events), starts, np.arange(len(seeds))).take(roots(carrier))
    reached = seed != NEVER
    return Taint(events[reached], seed[reached], pick(events, carrier[reached], NEVER))


def _contacts(branch: Ints, handovers: Handovers, seeds: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """A graph of the events at which taint could enter: its events, the seeds' nodes, and its edges' ends."""
    entries, givers, given = handovers
    events, node = _by_branch(branch, np.concatenate([seeds, entries], dtype=np.int32))
    owner = branch.take(events)
    latest = pair(owner, events).searchsorted(pair(givers, given)).astype(np.int32) - 1
    passes = pick(owner, latest) == givers
    stays = where(owner[:-1] == owner[1:]).astype(np.int32)
    sources = np.concatenate([stays, latest[passes]])
    return events, node[: len(seeds)], sources, np.concatenate([stays + 1, node[len(seeds) :][passes]])


def _by_branch(branch: Ints, events: Ints) -> tuple[Ints, Ints]:
    """The distinct events, by branch and then in order, and the place of each given one among them."""
    order = sort_order(branch.take(events), events)
    distinct = changes(events.take(order))
    place = np.empty(len(events), np.int32)
    place[order] = distinct.cumsum(dtype=np.int32) - 1
    return events.take(order)[distinct], place


def _handovers(facts: Facts, seeds: Ints) -> Handovers:
    """Those in the seeds' scopes."""
    branches = facts.branches
    concerned = marked(len(facts.log.scope_starts), facts.log.scope[seeds]).take(branches.scope)
    wanted = concerned.take(facts.branch.take(facts.observations))
    seen, effects = facts.observations[wanted], facts.observed[wanted]
    merged = concerned.take(branches.merge_sources)
    merges = branches.merges[merged]
    spawns = facts.branches.by(concerned & (branches.parent != NONE), facts.log.rows(Op.SPAWN))
    givers = [
        facts.branch.take(effects),
        branches.merge_sources[merged],
        branches.parent[facts.branch[spawns]],
    ]
    return Handovers(
        np.concatenate([seen, merges, spawns]),
        np.concatenate(givers),
        np.concatenate([effects, merges, spawns]),
    )


def _search(size: int, starts: Ints, sources: Ints, targets: Ints) -> Ints:
    """Each node's predecessor on a shortest path from any start; `NONE` for starts and nodes out of reach."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    # One more node leads to every start.
    ends = np.append(np.bincount(sources, minlength=size), len(starts)).cumsum(dtype=np.int32)
    successors = np.concatenate([targets.take(sort_order(sources)), starts])
    graph = csr_array(
        (np.ones(len(successors)), successors, np.insert(ends, 0, 0)), shape=(size + 1, size + 1)
    )
    before = breadth_first_order(graph, size, return_predecessors=True)[1][:size]
    return np.where((before < 0) | (before == size), NONE, before)
