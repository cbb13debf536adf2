"""A store whose tables stay on the workers of a Dask cluster, as Parquet. Here there are only their futures.

Every future can be computed again if its worker dies: from the log's URL, or from the bytes in its task.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from functools import partial
from operator import getitem
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from auditor.columns.arrays import NONE, Ints
from auditor.core.lazy import lazy
from auditor.events.census import Census
from auditor.events.dealing import Route, by_part
from auditor.events.spill_buffer import from_parquet, to_parquet
from auditor.events.store import Plan, Store, Table, without_runs
from auditor.events.table import combine
from auditor.sources.workers import Cluster, Future, coordinating

Result = TypeVar("Result")


class Distant:
    """Stands for an object on the cluster. Each attribute is fetched when it is first asked for."""

    def __init__(self, cluster: Cluster, future: Future) -> None:
        self._cluster, self.future = cluster, future

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        cluster = self._cluster
        future = cluster.submit(getattr, self.future, name)
        stays = cluster.result(cluster.submit(isinstance, future, Plan))  # It has columns by run.
        value = self.__dict__[name] = Distant(cluster, future) if stays else cluster.result(future)
        return value


class ClusterStore(Store):
    def __init__(self, address: str, memory_limit: int) -> None:
        super().__init__(memory_limit)
        self.cluster = Cluster(address)
        self._futures: list[Future] = []

    def __getstate__(self) -> dict[str, Any]:
        """Without what is `lazy`."""
        return {
            name: value for name, value in vars(self).items() if not name.startswith(("census", "height"))
        }

    @property
    def spilled(self) -> bool:
        return True

    def prepare(self, events: pl.DataFrame) -> Table:
        return packed(events)

    @lazy
    def census(self) -> Census:
        # Dask moves it between workers, so none of it may be in a temporary file.
        return cast(Census, Distant(self.cluster, self._submit(None, Store.take_census, 1 << 62)))

    def near(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if not isinstance(cast(object, self.census), Distant):  # This is a worker.
            return function(self, *arguments)
        return cast(Result, self.cluster.result(self._submit(self.census, function, *arguments)))

    def kept(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return cast(Result, Distant(self.cluster, self._submit(self.census, function, *arguments)))

    def parts(
        self, plan: Plan, wanted: Ints | None = None, without: Iterable[Ints] = ()
    ) -> Iterator[pl.DataFrame]:
        parts = (self.cluster.submit(_listed, *pieces) for pieces in self._pieces(plan, wanted, without))
        return (combine(map(from_parquet, pieces)) for pieces in self.cluster.results(parts))

    def map_parts(
        self,
        function: Callable[[Any, pl.DataFrame], Result],
        shared: Future,
        plan: Plan,
        without: Iterable[Ints],
    ) -> Iterator[Result]:
        """The function's result for `shared` and each of the `parts`, none of which comes here."""
        return self.cluster.results(
            self.cluster.submit(partial(_on_part, function), shared, *pieces)
            for pieces in self._pieces(plan, None, without)
        )

    def _hold(self, events: Any) -> None:
        """Dask can't make scattered data again, so bytes from here travel in a task."""
        self._futures.append(self.cluster.submit(bytes, events) if isinstance(events, bytes) else events)

    def _fetch(self, tables: Iterable[int], columns: Collection[str] | None) -> Iterator[pl.DataFrame]:
        narrowed = (self.cluster.submit(partial(_narrow, columns), self._futures[table]) for table in tables)
        return map(from_parquet, self.cluster.results(narrowed))

    def _submit(self, census: Census | None, function: Callable[..., Any], *arguments: Any) -> Future:
        futures = (each.future if isinstance(each, Distant) else each for each in (census, *arguments))
        return self.cluster.submit(partial(_on_store, function, copy(self)), *futures)

    def _pieces(self, plan: Plan, wanted: Ints | None, without: Iterable[Ints]) -> Iterator[list[Future]]:
        """For each part, a piece of every table that has some of it. Each table is cut where it lies."""
        submit = self.cluster.submit
        routes = self._submit(self.census, _routes, plan, wanted, list(without))
        tables_of = self.cluster.result(submit(_tables_of_parts, routes))
        last_part = {table: part for part, tables in tables_of for table in tables}
        cut: dict[int, Future] = {}
        for part, tables in tables_of:
            for table in tables:
                if table not in cut:
                    route = submit(getitem, routes, table)
                    cut[table] = submit(partial(_cut, self._left_out), self._futures[table], route)
            yield [
                submit(getitem, cut.pop(table) if last_part[table] == part else cut[table], part)
                for table in tables
            ]


def packed(events: pl.DataFrame) -> Table:
    table = Table.of(events, coded=False)
    return table._replace(events=to_parquet(table.events))


def _on_store(
    function: Callable[..., Any], store: ClusterStore, census: Census | None, *arguments: Any
) -> Any:
    store = copy(store)
    store.__dict__["census"] = census
    with coordinating(store.cluster.address) as store.cluster:
        store._futures = list(map(store.cluster.adopt, store._futures))
        return function(store, *arguments)


def _narrow(columns: Collection[str] | None, table: bytes) -> bytes:
    return table if columns is None else to_parquet(from_parquet(table, columns))


def _routes(store: Store, plan: Plan, wanted: Ints | None, without: list[Ints]) -> list[Route]:
    return list(store.routes(plan, wanted, without))


def _tables_of_parts(routes: list[Route]) -> list[tuple[int, list[int]]]:
    """In the order in which the parts become whole."""
    tables: defaultdict[int, list[int]] = defaultdict(list)
    for table, route in enumerate(routes):
        for part in np.unique(route.parts[route.parts != NONE]).tolist():
            tables[part].append(table)
    return sorted(tables.items(), key=lambda item: (item[1][-1], item[0]))


def _cut(left_out: Collection[str], table: bytes, route: Route) -> dict[int, bytes]:
    events = route.scoped(without_runs(from_parquet(table), left_out))
    return {part: to_parquet(piece) for part, piece in by_part(route.labelled(events))}


def _listed(*pieces: bytes) -> tuple[bytes, ...]:
    return pieces


def _on_part(function: Callable[[Any, pl.DataFrame], Result], shared: Any, *pieces: bytes) -> Result:
    return function(shared, combine(map(from_parquet, pieces)))
