"""Decides which scopes are audited in excerpts, and how much of the memory limit each step of that gets."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from auditor.columns.arrays import NONE, Ints, where
from auditor.config import Config
from auditor.config.memory import memory_limit, usable_memory
from auditor.core.allocator import release_memory
from auditor.engine.excerpts import UncuttableError
from auditor.engine.excerpts.auditing import Room, audit_in_excerpts
from auditor.engine.outcome import Outcome
from auditor.engine.partitions import Work
from auditor.engine.survey import Survey
from auditor.events.store import RUN_BYTES, Store

_COMFORTABLE = 0.7
"""Of the free memory, for a scope that is audited whole. What it needs is only an estimate."""
_EVENT_BYTES, _RUN_BYTES = 24, 24
"""Of the index."""
_OUTLINE_BYTES = 110
"""More for each event of the longest run, while that is indexed."""
_BUFFERS = 32
_FEWEST_EVENTS = 1000


class Oversized(NamedTuple):
    runs: Ints
    outcomes: Iterable[Outcome]
    """Or its refusal."""


def audit_oversized(store: Store, surveyed: Survey, config: Config) -> Iterable[Oversized]:
    """One that can't be cut, but just fits, is left to be audited as a part."""
    if config.scheduler is None:
        return _oversized(store, surveyed, config)
    return store.near(_gathered, surveyed, config)


def audit_again(
    store: Store, surveyed: Survey, config: Config, audit: Work[Outcome], outcome: Outcome
) -> Iterator[Outcome]:
    """The outcome itself, unless its part had too many findings. Then its largest scope goes in excerpts."""
    if outcome.overfull is None:
        yield outcome
        return
    (name, refusal), plan = outcome.overfull, surveyed.plan
    runs = where(plan.part == plan.part[store.numbers_of([name])[0]])
    scope = runs if plan.scope is None else np.where(plan.scope[runs] == NONE, runs, plan.scope[runs])
    is_largest = scope == np.bincount(scope, store.census.events[runs]).argmax()
    for events in store.parts(plan, runs[~is_largest]):
        if (outcome := audit(surveyed.marked(events), config)).overfull:
            raise refusal
        yield outcome
    try:
        yield from _in_excerpts(store, surveyed, runs[is_largest], config)
    except UncuttableError:
        raise refusal from None


def _gathered(store: Store, surveyed: Survey, config: Config) -> list[Oversized]:
    return [Oversized(runs, list(outcomes)) for runs, outcomes in _oversized(store, surveyed, config)]


def _oversized(store: Store, surveyed: Survey, config: Config) -> Iterator[Oversized]:
    for runs in surveyed.plan.oversized:
        try:
            if not _is_comfortable(store, runs, config):
                yield Oversized(runs, _in_excerpts(store, surveyed, runs, config))
        except UncuttableError as error:
            if surveyed.plan.part[runs[0]] == NONE:
                problem = store.refusal(runs)
                cause = f"{problem.cause}, and can't be audited in excerpts: {error}"
                yield Oversized(runs, [Outcome(problems=[replace(problem, cause=cause)])])


def _in_excerpts(store: Store, surveyed: Survey, runs: Ints, config: Config) -> Iterator[Outcome]:
    room, stream = _room(store, runs, config), partial(store.stream, runs, surveyed.plan.scope)
    store.spill()
    release_memory()
    return audit_in_excerpts(stream, surveyed.marked, room, config)


def _free(store: Store, config: Config) -> int:
    return usable_memory(config) - RUN_BYTES * len(store.census.events)


def _is_comfortable(store: Store, runs: Ints, config: Config) -> bool:
    return float(store.census.bytes[runs].sum()) < _COMFORTABLE * _free(store, config)


def _room(store: Store, runs: Ints, config: Config) -> Room:
    events, size = store.census.events[runs], float(store.census.bytes[runs].sum())
    count, buffer = int(events.sum()), _free(store, config) // _BUFFERS
    free = _free(store, config) - _EVENT_BYTES * count - _RUN_BYTES * len(runs)
    most = int((free - 4 * buffer) * count / size) // 2  # An excerpt is copied as it is gathered.
    # While runs are indexed no text is parsed, which leaves a part of the fixed share too.
    spare = (memory_limit(config) - usable_memory(config)) // 3
    if most < _FEWEST_EVENTS or free + spare < _OUTLINE_BYTES * int(events.max()):
        raise UncuttableError("even an index of them is too large")
    return Room(min(most // 4, store.part_events), most, buffer)
