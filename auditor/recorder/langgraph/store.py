"""Records the use of a LangGraph store."""

import asyncio
import inspect
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from auditor.recorder.journal import now
from auditor.recorder.langgraph.namespaces import Namespace, key_of, namespaces_of
from auditor.recorder.ledger import ABSENT, actor_for
from auditor.recorder.loans import Loans
from auditor.recorder.recorder import Recorder
from auditor.recorder.searches import prefixes_of
from auditor.recorder.stores import ledger_of
from auditor.recorder.write import Write

T = TypeVar("T")


class RecordedStore(BaseStore):
    """Logs each get, search, put and delete for the node or tool that does it, under `namespace/key`.

    Each method calls the store's own of that name, so that the store batches and waits as it did before.
    `name` is what every process calls the store. `exclusive` says that no other process changes it.
    """

    def __init__(
        self, recorder: Recorder, store: BaseStore, *, name: str | None = None, exclusive: bool = False
    ) -> None:
        self._recorder, self._store = recorder, store
        address = _address(store)
        exclusive = exclusive or isinstance(store, InMemoryStore) or address == _IN_MEMORY
        self._ledger = ledger_of(store, recorder, name or address or None, exclusive)
        if isinstance(store, InMemoryStore) and not self._ledger.loans:
            self._ledger.loans = Loans(self._ledger, keeps_written=False)
        self._namespaces = namespaces_of(self._ledger)
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_store"), name)

    def get(self, namespace: Namespace, key: str, **options: Any) -> Item | None:
        began = now()
        return self._got(namespace, key, self._store.get(namespace, key, **options), began)

    async def aget(self, namespace: Namespace, key: str, **options: Any) -> Item | None:
        began = now()
        return self._got(namespace, key, await self._store.aget(namespace, key, **options), began)

    def search(self, namespace_prefix: Namespace, /, **options: Any) -> list[SearchItem]:
        began = now()
        items = self._store.search(namespace_prefix, **options)
        self._found(SearchOp(namespace_prefix, **options), items, began)
        return items

    async def asearch(self, namespace_prefix: Namespace, /, **options: Any) -> list[SearchItem]:
        began = now()
        items = await self._store.asearch(namespace_prefix, **options)
        self._found(SearchOp(namespace_prefix, **options), items, began)
        return items

    def put(self, namespace: Namespace, key: str, value: Any, index: Any = None, **options: Any) -> None:
        with self._ledger.turn(key_of(namespace, key)), self._write(namespace, key, value, **options):
            self._store.put(namespace, key, value, index, **options)

    async def aput(
        self, namespace: Namespace, key: str, value: Any, index: Any = None, **options: Any
    ) -> None:
        with self._write(namespace, key, value, **options) as write:
            await self._sent([write], self._store.aput(namespace, key, value, index, **options))

    def delete(self, namespace: Namespace, key: str) -> None:
        with self._ledger.turn(key_of(namespace, key)), self._write(namespace, key, None):
            self._store.delete(namespace, key)

    async def adelete(self, namespace: Namespace, key: str) -> None:
        with self._write(namespace, key, None) as write:
            await self._sent([write], self._store.adelete(namespace, key))

    def list_namespaces(self, **options: Any) -> list[Namespace]:
        began = now()
        return self._listed(self._store.list_namespaces(**options), began, **options)

    async def alist_namespaces(self, **options: Any) -> list[Namespace]:
        began = now()
        return self._listed(await self._store.alist_namespaces(**options), began, **options)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        with ExitStack() as stack:
            for key in sorted({key_of(op.namespace, op.key) for op in ops if isinstance(op, PutOp)}):
                stack.enter_context(self._ledger.turn(key))
            _, answered = self._batching(ops, stack)
            return answered(self._store.batch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        with ExitStack() as stack:
            writes, answered = self._batching(ops, stack)
            return answered(await self._sent(writes, self._store.abatch(ops)))

    def _batching(
        self, ops: list[Op], stack: ExitStack
    ) -> tuple[list[Write], Callable[[list[Any]], list[Result]]]:
        """Stores answer a batch's reads first, and then apply its last write of each key."""
        began = now()
        puts = {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        writes = [self._write(op.namespace, op.key, op.value, ttl=op.ttl) for op in puts.values()]
        for write in reversed(writes):
            stack.enter_context(write)

        def answered(results: list[Any]) -> list[Result]:
            for op, result in zip(ops, results, strict=True):
                if isinstance(op, GetOp):
                    self._got(op.namespace, op.key, result, began)
                elif isinstance(op, SearchOp):
                    self._found(op, result, began)
                elif isinstance(op, ListNamespacesOp):
                    ends: dict[str, Any] = {each.match_type: each.path for each in op.match_conditions or ()}
                    self._listed(
                        result, began, max_depth=op.max_depth, limit=op.limit, offset=op.offset, **ends
                    )
            return results

        return writes, answered

    async def _sent(self, writes: list[Write], operation: Awaitable[T]) -> T:
        try:
            return await operation
        except asyncio.CancelledError:
            # An InMemoryStore waits only before it writes. Another may have the write in hand.
            if type(self._store) is not InMemoryStore:
                for write in writes:
                    write.may_take_effect()
            raise

    def _write(self, namespace: Namespace, key: str, value: Any, ttl: object = NOT_PROVIDED) -> Write:
        ledger, name = self._ledger, key_of(namespace, key)
        if ttl is NOT_PROVIDED:
            ttl = self.ttl_config and self.ttl_config.get("default_ttl")
        actor, value = actor_for(self._recorder), ABSENT if value is None else value
        is_new = value is not ABSENT and ledger.may_lack(name)
        write = Write(ledger, actor, name, value, expires=bool(ttl))
        if ledger.questions and isinstance(value, Mapping):
            write.questions = ledger.questions.finding(prefixes_of(name), value, unfiltered=is_new)
        if is_new:
            if ledger.questions:
                write.questions = [*write.questions, *self._namespaces.lacking(ledger, actor, namespace)]
            write.changes_keys = self._namespaces.is_new(namespace)
        elif value is ABSENT and not isinstance(self._store, InMemoryStore):
            # A database drops a namespace with its last item, which this may be.
            write.unsure_questions = self._namespaces.listings(ledger, namespace)
        return write

    def _listed(self, found: list[Namespace], began: int, **options: Any) -> list[Namespace]:
        self._namespaces.listed(self._ledger, actor_for(self._recorder), found, began, **options)
        return found

    def _got(self, namespace: Namespace, key: str, item: Item | None, began: int) -> Item | None:
        self._ledger.read(self._recorder, key_of(namespace, key), item.value if item else ABSENT, began)
        return item

    def _found(self, search: SearchOp, items: list[SearchItem], began: int) -> None:
        ledger, prefix = self._ledger, key_of(search.namespace_prefix, "")
        values = {key_of(item.namespace, item.key): item.value for item in items}
        whole = search.offset == 0 and len(items) < search.limit
        # A database leaves out of a ranking the items that have no embedding.
        ranked = (
            search.query
            and getattr(self._store, "index_config", None)
            and type(self._store) is not InMemoryStore
        )
        if whole and not search.filter and not ranked:
            return ledger.scan(self._recorder, prefix, values, began)
        equal = {
            field: wanted["$eq"] if isinstance(wanted, dict) else wanted
            for field, wanted in (search.filter or {}).items()
            if "." not in field and (not isinstance(wanted, dict) or list(wanted) == ["$eq"])
        }
        for key, value in values.items():
            ledger.read(self._recorder, key, value, began)
        sure = whole and len(equal) == len(search.filter or ())
        return ledger.log_read(
            actor_for(self._recorder), ledger.question(prefix, equal, now() if items else began, sure)
        )


_IN_MEMORY = ""


def _address(store: BaseStore) -> str | None:
    """Where a SQLite or PostgreSQL store is, without the user or the password."""
    connection: Any = getattr(store, "conn", None)
    library = type(connection).__module__.partition(".")[0]
    if isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.Error):
            return _sqlite(connection.execute("PRAGMA database_list").fetchone()[2])
    if library == "aiosqlite" and inspect.isfunction(connector := getattr(connection, "_connector", None)):
        # Asking the connection would have to be awaited.
        database = inspect.getclosurevars(connector).nonlocals.get("database")
        return None if database is None else _sqlite(str(database))
    if library in ("psycopg", "psycopg_pool"):
        from psycopg.conninfo import conninfo_to_dict

        dsn = connection.info.dsn if library == "psycopg" else connection.conninfo
        parts = conninfo_to_dict(dsn) if isinstance(dsn, str) else {}
        if "dbname" in parts:
            return f"postgresql://{parts.get('host', '')}:{parts.get('port', 5432)}/{parts['dbname']}"
    return None


def _sqlite(file: str) -> str:
    return _IN_MEMORY if file in ("", ":memory:") else f"sqlite:///{Path(file).resolve()}"
