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
"""Of the memory. What a whole scope needs is only an estimate."""
_INDEX_BYTES, _OUTLINE_BYTES, _BRANCH_BYTES = 26, 50, 30
"""For each event; for each event of the longest run, while that is indexed; and for each run."""
_BUFFERS = 24


class Excerpted(NamedTuple):
    runs: Ints
    outcomes: Iterable[Outcome]


def too_large_to_be_whole(store: Store, surveyed: Survey, config: Config) -> Iterator[Excerpted]:
    """Those that were audited in excerpts, or refused. One that can't be cut but just fits is left to the plan."""
    census, plan = store.census, surveyed.plan
    free = usable_memory(config) - RUN_BYTES * len(census.events)
    for runs in plan.oversized:
        size, events, fits = census.bytes[runs].sum(), census.events[runs], plan.part[runs[0]] != NONE
        if fits and size < _COMFORTABLE * free:
            continue
        index, buffer = _INDEX_BYTES * int(events.sum()) + _BRANCH_BYTES * len(runs), free // _BUFFERS
        most = int((free - index - 3 * buffer) * events.sum() / size)
        try:
            if index + _OUTLINE_BYTES * int(events.max()) > free or most < events.sum() ** 0.5 * 8:
                raise UncuttableError
            store.spill()
            room = Room(min(most // 3, PART_EVENTS), most, buffer)
            stream = partial(store.stream, runs, plan.scope)
            yield Excerpted(runs, audit_in_excerpts(stream, surveyed.marked, room, config))
        except UncuttableError as error:
            if not fits:
                problem = store.refusal(runs)
                because = f", and they can't be audited in excerpts: {error}" if error.args else ""
                yield Excerpted(runs, [Outcome(problems=[replace(problem, cause=problem.cause + because)])])
