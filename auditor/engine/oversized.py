"""Decides which scopes are audited in excerpts, and how much of the memory limit each step of that gets."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from auditor.columns.arrays import NONE, Ints
from auditor.config import Config
from auditor.config.memory import usable_memory
from auditor.engine.excerpts import UncuttableError
from auditor.engine.excerpts.auditing import Room, audit_in_excerpts
from auditor.engine.outcome import Outcome
from auditor.engine.survey import Survey
from auditor.events.store import PART_EVENTS, RUN_BYTES, Store

_COMFORTABLE = 0.7
"""Of the free memory, for a scope that is audited whole. What it needs is only an estimate."""
_EVENT_BYTES, _RUN_BYTES = 24, 24
"""Of the index."""
_OUTLINE_BYTES = 60
"""For each event of the longest run, while that is indexed."""
_FAULTY_BYTES = 3000
"""For each event that an excerpt owns, if nearly every branch has findings."""
_BUFFERS = 32
_FEWEST_EVENTS = 1000


class Oversized(NamedTuple):
    runs: Ints
    outcomes: Iterable[Outcome]
    """Or its refusal."""


def audit_oversized(store: Store, surveyed: Survey, config: Config) -> Iterable[Oversized]:
    """One that can't be cut, but just fits, is left to be audited as a part."""
    if config.scheduler is None:
        return _audited(store, surveyed, config)
    return store.near(_gathered, surveyed, config)


def _gathered(store: Store, surveyed: Survey, config: Config) -> list[Oversized]:
    return [Oversized(runs, list(outcomes)) for runs, outcomes in _audited(store, surveyed, config)]


def _audited(store: Store, surveyed: Survey, config: Config) -> Iterator[Oversized]:
    plan = surveyed.plan
    for runs in plan.oversized:
        try:
            if room := _room(store, runs, config):
                store.spill()
                stream = partial(store.stream, runs, plan.scope)
                yield Oversized(runs, audit_in_excerpts(stream, surveyed.marked, room, config))
        except UncuttableError as error:
            if plan.part[runs[0]] == NONE:
                problem = store.refusal(runs)
                cause = f"{problem.cause}, and can't be audited in excerpts: {error}"
                yield Oversized(runs, [Outcome(problems=[replace(problem, cause=cause)])])


def _room(store: Store, runs: Ints, config: Config) -> Room | None:
    """None if the scope is better audited whole."""
    census = store.census
    free = usable_memory(config) - RUN_BYTES * len(census.events)
    size, events = float(census.bytes[runs].sum()), census.events[runs]
    if size < _COMFORTABLE * free:
        return None
    count, buffer = int(events.sum()), free // _BUFFERS
    free -= _EVENT_BYTES * count + _RUN_BYTES * len(runs) + 3 * buffer
    most = int(free * count / size)
    if most < _FEWEST_EVENTS or free < _OUTLINE_BYTES * int(events.max()):
        raise UncuttableError("even an index of them is too large")
    return Room(
        min(most // 3, usable_memory(config) // _FAULTY_BYTES + _FEWEST_EVENTS, PART_EVENTS), most, buffer
    )
