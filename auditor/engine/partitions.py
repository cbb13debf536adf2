"""Audits a trace part by part, here or on a Dask cluster. No two parts share a run or a key."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar, cast

import polars as pl

from auditor.columns.arrays import Ints
from auditor.config import Config
from auditor.engine.scopes import scope_parts, survey_of
from auditor.engine.survey import Marking
from auditor.events.spill_buffer import from_parquet, to_parquet
from auditor.events.table import conform, without_empty_columns
from auditor.events.trace import Trace
from auditor.sources.cluster_store import ClusterStore, Distant
from auditor.sources.workers import map_on_cluster, map_on_threads

Result = TypeVar("Result")
Work = Callable[[pl.DataFrame, Config], Result]


def map_parts(
    function: Work[Result], trace: Trace, config: Config, without: Iterable[Ints] = ()
) -> Iterator[Result]:
    """The result of a module-level function for each part, less the runs in `without`.

    No part is held once its result is ready.
    """
    store, surveyed = trace.store, survey_of(trace, config)
    work = partial(_marked, function, config)
    if isinstance(store, ClusterStore) and store.cluster.address == config.scheduler:
        marking = store.cluster.submit(getattr, cast(Distant, surveyed).future, "marked")
        return store.map_parts(work, marking, surveyed.plan, without)
    parts = store.parts(surveyed.plan, without=without)
    if config.scheduler is not None:
        packed = map(to_parquet, map(without_empty_columns, map(surveyed.marked, parts)))
        return map_on_cluster(partial(_on_worker, function, config), packed, config.scheduler)
    return _on_cores(partial(work, surveyed.marked), parts, trace, config)


def map_here(function: Callable[[pl.DataFrame], Result], trace: Trace, config: Config) -> Iterator[Result]:
    return _on_cores(function, scope_parts(trace, config), trace, config)


def _on_cores(
    function: Callable[[pl.DataFrame], Result], parts: Iterator[pl.DataFrame], trace: Trace, config: Config
) -> Iterator[Result]:
    """A part to a core, unless memory is so short that the trace is on disk."""
    if trace.spilled or survey_of(trace, config).plan.part_count == 1:
        return map(function, parts)
    return map_on_threads(function, parts, config.jobs)


def _marked(function: Work[Result], config: Config, marked: Marking, events: pl.DataFrame) -> Result:
    return function(marked(events), config)


def _on_worker(function: Work[Result], config: Config, packed: bytes) -> Result:
    return function(conform(from_parquet(packed)), config)
