"""Listens to an engine's connections, for the statements that load and flush no objects."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import sqlalchemy as sa
from sqlalchemy import event, orm

from auditor.recorder.journal import now
from auditor.recorder.ledger import Ledger
from auditor.recorder.recorder import Recorder
from auditor.recorder.sqlalchemy import statements, text
from auditor.recorder.sqlalchemy.transaction import INFO, Transaction
from auditor.recorder.stores import ledger_of

FLUSHING = "auditor-flushing"
"""In the `info` of a session during a flush, whose objects are logged afterwards."""
UNSEEN_SQL = "which rows were read or changed by SQL text"
JOINED = "what a session did as part of a transaction that its connection had begun"


class Recording(NamedTuple):
    recorder: Recorder
    name: str | None

    def watch(self, engine: sa.Engine) -> None:
        engine = _plain(engine)
        if engine not in _recordings:
            listen(engine, _Listener())
        _recordings[engine] = self

    def ledger(self, connection: sa.Connection) -> Ledger:
        address = _address(connection.engine.url)
        ledger = ledger_of(connection.engine.pool, self.recorder, self.name or address, exclusive=not address)
        ledger.visible, ledger.knows_inserts = "on-commit", True
        return ledger

    def begin(self, connection: sa.Connection, began: int) -> Transaction:
        # Outside any branch it is nobody's rival, so it is a run of its own.
        recorder, parent = self.recorder, self.recorder.acting()
        recorder = parent.recorder if parent else recorder.for_run(recorder.unique_id(recorder.run))
        if connection in _direct:
            recorder.missed(JOINED)
        branch = recorder.branch("transaction", parent=parent)
        return Transaction(branch, self.ledger(connection), _isolation(connection), began)


_recordings = WeakKeyDictionary[sa.Engine, Recording]()
_sessions = WeakKeyDictionary[sa.Connection, Callable[[], orm.Session | None]]()
_direct = WeakKeyDictionary[sa.Connection, Transaction]()
"""The transactions of connections that no session is using."""
_committing = WeakKeyDictionary[sa.Connection, Transaction]()
_began = WeakKeyDictionary[sa.Connection, int]()


def listen(target: object, listener: object) -> None:
    """Each public method of the listener is named for the event that calls it."""
    for kind in vars(type(listener)):
        if not kind.startswith("_"):
            event.listen(target, kind, getattr(listener, kind))


def note_session(session: orm.Session, transaction: object, connection: sa.Connection) -> None:
    """Of every session, so that one which isn't recorded is not taken for direct use of its connection."""
    _sessions[connection] = ref(session)


class _Listener:
    def before_cursor_execute(self, connection: sa.Connection, *_: object) -> None:
        _began[connection] = now()

    def after_cursor_execute(
        self, connection: sa.Connection, cursor: Any, sql: str, given: Any, context: Any, many: bool
    ) -> None:
        """Text that goes straight to the driver has no other event."""
        if context is not None and context.compiled is None:
            for each in given if many else [given]:
                _ran_text(connection, sql, each, bool(cursor.rowcount or cursor.description))

    def after_execute(
        self, connection: sa.Connection, statement: Any, many: Any, one: Any, options: Any, result: Any
    ) -> None:
        session = _session_on(connection)
        # A flush gives its own statements a cache, which those of the program's event handlers lack.
        is_flush = session and FLUSHING in session.info and "compiled_cache" in options
        if is_flush or not isinstance(result, sa.CursorResult) or result.context.compiled is None:
            return
        statement = getattr(statement, "_resolved", statement)
        while getattr(statement, "is_from_statement", False) or isinstance(statement, sa.TextualSelect):
            statement = statement.element
        # SQLite counts the rows of a RETURNING only as they are fetched.
        changed = bool(result.rowcount or (result.returns_rows and connection.dialect.name == "sqlite"))
        if isinstance(statement, sa.TextClause):
            for given in result.context.compiled_parameters:
                _ran_text(connection, statement.text, given, changed)
        elif getattr(statement, "is_dml", False) or getattr(statement, "is_select", False):
            for sql in statements.texts_in(statement):
                _ran_text(connection, f"select 1, {sql}", one, changed)
            if statement.is_select and not statements.tables_in(statement):
                _ran_text(connection, result.context.statement, one, changed)
            elif not options.get(INFO):
                made = _made_by(result) if statement.is_insert and not many else {}
                for given in many or [{**one, **made}]:
                    _ran(connection, statement, given, changed)

    def savepoint(self, connection: sa.Connection, name: object) -> None:
        if current := _begun(connection):
            current.savepoints.append([])

    def release_savepoint(self, connection: sa.Connection, *_: object) -> None:
        if current := _current(connection):
            current.end_savepoint(kept=True)

    def rollback_savepoint(self, connection: sa.Connection, *_: object) -> None:
        if current := _current(connection):
            current.end_savepoint(kept=False)

    def begin(self, connection: sa.Connection) -> None:
        _committing.pop(connection, None)
        _began[connection] = now()

    def commit(self, connection: sa.Connection) -> None:
        """No event follows a commit, so it is logged now, and rolled back if the database refuses it."""
        if current := _direct.pop(connection, None):
            while current.savepoints:
                current.end_savepoint(kept=True)
            current.closing()
            current.committed = True
            current.end()
            _committing[connection] = current

    def handle_error(self, context: Any) -> None:
        if context.connection in _committing and context.statement is None:
            _committing.pop(context.connection).branch.rollback()

    def rollback(self, connection: sa.Connection) -> None:
        if current := _direct.pop(connection, None):
            current.end()


def _session_on(connection: sa.Connection) -> orm.Session | None:
    session = _sessions[connection]() if connection in _sessions else None
    return session if session and session.in_transaction() else None


def _current(connection: sa.Connection) -> Transaction | None:
    session = _session_on(connection)
    return session.info.get(INFO) if session else _direct.get(connection)


def _begun(connection: sa.Connection) -> Transaction | None:
    """None for a session that isn't recorded."""
    if connection not in _direct and not _session_on(connection):
        _direct[connection] = _recordings[_plain(connection.engine)].begin(
            connection, _began.get(connection) or now()
        )
    return _current(connection)


def _ran(connection: sa.Connection, statement: Any, given: Mapping[str, Any], changed: bool) -> None:
    if statements.tables_in(statement) and (current := _begun(connection)):
        current.executed(statement, given, _began[connection], changed)


def _ran_text(connection: sa.Connection, sql: str, given: Any, changed: bool) -> None:
    found = text.statements_for(sql, given)
    if found is None and (current := _begun(connection)):
        current.branch.recorder.missed(UNSEEN_SQL)
    for statement in found or ():
        _ran(connection, statement, {}, changed)


def _made_by(insert: sa.CursorResult[Any]) -> dict[str, object]:
    """The primary key that the database chose, if it has told."""
    try:
        key = insert.inserted_primary_key
    except sa.exc.InvalidRequestError:
        return {}
    return {name: part for name, part in key._asdict().items() if part is not None} if key else {}


def _plain(engine: sa.Engine) -> sa.Engine:
    """The engine of which this is a copy with other options."""
    return _plain(engine._proxied) if hasattr(engine, "_proxied") else engine


def _isolation(connection: sa.Connection) -> str:
    dialect = connection.dialect
    level = connection.get_execution_options().get("isolation_level")
    level = str(
        level or getattr(dialect, "_on_connect_isolation_level", None) or dialect.default_isolation_level
    )
    level = level.upper().replace("_", " ")
    # Python's SQLite driver reads outside any transaction until the first write.
    return "READ COMMITTED" if dialect.name == "sqlite" and level == "SERIALIZABLE" else level


def _address(url: sa.URL) -> str | None:
    """None for a database in memory."""
    backend, database = url.get_backend_name(), url.database or ""
    if backend != "sqlite":
        return f"{backend}://{url.host or ''}:{url.port or ''}/{database}"
    return None if database in ("", ":memory:") else f"sqlite:///{Path(database).resolve()}"
