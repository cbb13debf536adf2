"""Listens to a session's events. The database gets just the statements that it got before."""

from collections.abc import Collection
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import event, orm

from auditor.recorder.branch import Branch
from auditor.recorder.journal import now
from auditor.recorder.recorder import Recorder
from auditor.recorder.sqlalchemy import rows, statements
from auditor.recorder.sqlalchemy.connections import FLUSHING, Recording, listen, note_session
from auditor.recorder.sqlalchemy.transaction import INFO, Transaction

Sessions = TypeVar("Sessions")

SEVERAL_DATABASES = "which of a session's several databases each row is in"


def record_sessions(recorder: Recorder, sessions: Sessions, *, name: str | None = None) -> Sessions:
    """Record a `sessionmaker` or a `Session`, or their async forms, and the connections of its engine.

    `name` is what every process calls the database: by default, its URL without the user and password.
    """
    target: Any = getattr(sessions, "sync_session", sessions)
    if plain := getattr(getattr(target, "class_", None), "sync_session_class", None):
        # An async maker's sessions get a class of their own, so that no other session is recorded.
        maker, target = target, orm.sessionmaker(class_=target.kw.get("sync_session_class", plain)).class_
        maker.configure(sync_session_class=target)
    recording = Recording(recorder, name)
    listen(target, _Listener(recording))
    bind = sessions.kw.get("bind") if hasattr(sessions, "kw") else target.bind
    if bind is not None:
        recording.watch(getattr(bind, "sync_engine", bind).engine)
    if not event.contains(orm.Mapper, "refresh", _refreshed):
        event.listen(orm.Mapper, "refresh", _refreshed, raw=True)
        event.listen(orm.Session, "after_begin", note_session)
    return sessions


def branch_of(session: Any) -> Branch | None:
    """The branch of the session's transaction, once that has begun."""
    current = _current(session)
    return current.branch if current else None


def _current(session: orm.Session) -> Transaction | None:
    current: Transaction | None = session.info.get(INFO)
    return current


class _Listener:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def after_begin(self, session: orm.Session, transaction: object, connection: sa.Connection) -> None:
        self._recording.watch(connection.engine)
        if not (current := _current(session)):
            session.info[INFO] = self._recording.begin(connection, now())
        elif current.ledger is not self._recording.ledger(connection):
            current.branch.recorder.missed(SEVERAL_DATABASES)

    def do_orm_execute(self, execution: orm.ORMExecuteState) -> Any:
        """A query for objects. The connection sees to any other statement."""
        mapper = statements.mapper_of(execution) if execution.is_select else None
        if mapper is None:
            return None
        execution.update_execution_options(**{INFO: True})
        if execution.is_column_load:
            return None
        execution.session.connection(bind_arguments=dict(execution.bind_arguments))
        current = _current(execution.session)
        return current and current.query(execution, mapper)

    def before_flush(self, session: orm.Session, *_: object) -> None:
        session.info[FLUSHING] = True

    def loaded_as_persistent(self, session: orm.Session, instance: Any) -> None:
        if current := _current(session):
            current.loaded(sa.inspect(instance))

    def after_flush(self, session: orm.Session, flush: Any) -> None:
        session.info.pop(FLUSHING, None)
        if current := _current(session):
            current.flushed(flush.states)

    def before_commit(self, session: orm.Session) -> None:
        if not session.in_nested_transaction() and (current := _current(session)):
            current.closing()

    def after_commit(self, session: orm.Session) -> None:
        if not session.in_nested_transaction() and (current := _current(session)):
            current.committed = True

    def after_transaction_end(self, session: orm.Session, transaction: orm.SessionTransaction) -> None:
        session.info.pop(FLUSHING, None)
        if not transaction.parent and _current(session):
            session.info.pop(INFO).end()


def _refreshed(state: rows.State, query: object, names: Collection[str] | None) -> None:
    """An UPDATE also refreshes objects, but from no query."""
    if query and state.session and (current := _current(state.session)):
        wanted = {
            name
            for name in rows.compared_columns(state.mapper)
            if not rows.columns(state.mapper)[name].primary_key
        }
        if names is None or not wanted.isdisjoint(names):
            current.loaded(state, whole=names is None or wanted.issubset(names))
