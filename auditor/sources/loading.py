"""Files, tables and records to a trace."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl
import xxhash
from msgspec import structs

from auditor.config import Config
from auditor.config.memory import memory_limit
from auditor.core import wording
from auditor.core.errors import AuditorError
from auditor.core.progress import Progress, silent
from auditor.core.report import Gap
from auditor.events.batch import Batch
from auditor.events.spill_buffer import size_of
from auditor.events.store import Store, Table
from auditor.events.table import typed, without_empty_columns
from auditor.events.trace import Trace
from auditor.sources import limits
from auditor.sources.cluster_store import ClusterStore, packed
from auditor.sources.detection import assign
from auditor.sources.digests import with_digests
from auditor.sources.inputs import File, UnreadableError
from auditor.sources.listing import Listing, is_remote, name_runs
from auditor.sources.native.objects import OBJECT_NAME, is_table, read_object
from auditor.sources.registry import all_sources
from auditor.sources.source import Source
from auditor.sources.trace_builder import Notes, TraceBuilder, noted
from auditor.sources.workers import Cluster, Future, map_on_threads

_TASK_BYTES = 32 << 20
_TABLE_EVENTS, _TABLE_BYTES = 250_000, 64 << 20
"""On a cluster. Each table costs several tasks, and one more for each part that it has some of."""


class _Remote(NamedTuple):
    """Files that the workers of a cluster can read for themselves."""

    source: Source
    files: list[File]


Reading = Iterable[Batch] | _Remote


def load(inputs: Any, config: Config, progress: Progress = silent, *, digests: bool = False) -> Trace:
    """Read a path or URL, several of them, an Arrow table, a polars or pandas DataFrame, or dicts.

    With `digests`, large values are not kept whole: the trace can be audited, but must not be written out.
    """
    readings, run_names = _readings(inputs, config)
    limit = memory_limit(config)
    store = ClusterStore(config.scheduler, limit) if config.scheduler else Store(limit)
    builder = TraceBuilder(store, run_names, config)
    prepared = partial(_prepared, store.prepare, builder.run_names, digests)
    events = 0
    for reading in readings:
        if isinstance(reading, _Remote):
            assert isinstance(store, ClusterStore)
            tables = _read_on_cluster(store.cluster, reading, builder.run_names, digests, config)
        else:
            batches = _joined(reading) if config.scheduler else reading
            tables = map_on_threads(prepared, batches, max(1, limits.most_threads(config) // 2))
        for notes, table in tables:
            builder.add(notes, table)
            events += table.height
            progress("reading", events, None)
    return builder.trace()


def _prepared(
    prepare: Callable[[pl.DataFrame], Table], run_names: dict[str, str], digests: bool, batch: Batch
) -> tuple[Notes, Table]:
    notes, events = noted(batch, run_names)
    return notes, prepare(with_digests(events) if digests else events)


def _readings(inputs: Any, config: Config) -> tuple[list[Reading], dict[str, str]]:
    """Also gives each file's name for a run."""
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    if not is_table(inputs):
        if not isinstance(inputs, Iterable) or isinstance(inputs, Mapping | bytes):
            raise AuditorError(
                f"can't load a {type(inputs).__name__}. Give paths, a table or a list of dicts"
            )
        inputs = list(inputs)
        if inputs and all(isinstance(item, str | os.PathLike) for item in inputs):
            return _read_files([os.fspath(item) for item in inputs], config)
    return [read_object(inputs, config)], {OBJECT_NAME: "events"}


def _read_files(locations: list[str], config: Config) -> tuple[list[Reading], dict[str, str]]:
    listing = Listing(locations, config.encoding)
    logs, other_files = assign(listing.files, config)
    name_runs([file for file, _ in logs])
    groups: defaultdict[Source, list[File]] = defaultdict(list)
    for file, source in logs:
        groups[source].append(file)
    readings: list[Reading] = [[listing.passed_over, other_files]]
    for source, files in groups.items():
        is_shared_out = config.scheduler and source.independent_files and all(map(is_remote, files))
        own = config
        if config.otel.tools and source.repeats_calls_of in {other.name for other in groups}:
            own = structs.replace(config, otel=structs.replace(config.otel, tools={}))
            missing = (
                f"tool calls were read from the {source.repeats_calls_of} files, not the {source.name} ones"
            )
            readings.append(
                [Batch(gaps=[Gap(missing, "If those are of another application, audit it apart")])]
            )
        readings.append(_Remote(source, files) if is_shared_out else _read(source, files, own))
    return readings, {file.name: file.run_name for file, _ in logs}


def _read(source: Source, files: list[File], config: Config) -> Iterator[Batch]:
    for group in [files] if source.read_together else ([file] for file in files):
        try:
            if source.read_together:
                yield from source.read_together(list(group), config)
            else:
                yield from source.read(group[0], config)
                group[0].forget_head()
        except UnreadableError as error:
            yield Batch(problems=[error.problem])


def _joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same in fewer and larger tables. What is said about the records isn't held back."""
    held: list[pl.DataFrame] = []
    height = size = 0
    for batch in batches:
        if batch.problems or batch.gaps or batch.skipped:
            yield replace(batch, events=pl.DataFrame())
        if batch.events.height:
            held.append(typed(without_empty_columns(batch.events), coded=False))
            height, size = height + batch.events.height, size + size_of(batch.events)
        if height >= _TABLE_EVENTS or size >= _TABLE_BYTES:
            yield Batch(pl.concat(held, how="diagonal"))
            held, height, size = [], 0, 0
    if held:
        yield Batch(pl.concat(held, how="diagonal"))


def _read_on_cluster(
    cluster: Cluster, remote: _Remote, run_names: dict[str, str], digests: bool, config: Config
) -> Iterator[tuple[Notes, Table]]:
    """Workers fetch and parse the logs, and keep the events. The tables that come back hold futures."""
    groups: defaultdict[int, list[File]] = defaultdict(list)
    offset = 0
    for file in remote.files:
        groups[offset // _TASK_BYTES].append(file)
        offset += file.size
    tasks: deque[tuple[Future, str]] = deque()

    def outline(files: list[File]) -> Future:
        prepared = partial(_prepared, packed, {file.name: run_names[file.name] for file in files}, digests)
        task = cluster.submit(partial(_read_packed, remote.source.name, files, config, prepared))
        tasks.append((task, wording.listing([file.name for file in files], 3)))
        return cluster.submit(_outline, task)

    for tables in cluster.results(map(outline, groups.values())):
        task, names = tasks.popleft()
        for place, (notes, table) in enumerate(tables):
            future = cluster.submit(_table_at, task, place, table.events, names) if table.height else None
            yield notes, table._replace(events=future)


def _read_packed(
    source_name: str, files: list[File], config: Config, prepared: Callable[[Batch], tuple[Notes, Table]]
) -> list[tuple[Notes, Table]]:
    source = next(source for source in all_sources() if source.name == source_name)
    return list(map(prepared, _joined(_read(source, files, config))))


def _outline(tables: list[tuple[Notes, Table]]) -> list[tuple[Notes, Table]]:
    """With a digest in place of the events."""
    return [(notes, table._replace(events=xxhash.xxh3_64_intdigest(table.events))) for notes, table in tables]


def _table_at(tables: list[tuple[Notes, Table]], place: int, digest: int, names: str) -> bytes:
    """When a worker dies, its logs are read again. The census must still hold of them."""
    data: bytes = tables[place][1].events if place < len(tables) else b""
    if xxhash.xxh3_64_intdigest(data) != digest:
        raise AuditorError(
            f"a worker was lost, and {names} gave other events when read again. "
            "Run the audit again, on logs that are no longer written"
        )
    return data
