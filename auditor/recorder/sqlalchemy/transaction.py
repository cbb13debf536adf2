"""What is logged of one database transaction."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import orm

from auditor.recorder.branch import Branch
from auditor.recorder.journal import Line, now
from auditor.recorder.ledger import Ledger
from auditor.recorder.sqlalchemy import rows, statements
from auditor.recorder.sqlalchemy.rows import State
from auditor.recorder.sqlalchemy.statements import Parameters
from auditor.recorder.sqlalchemy.tables import Keys, Mapper, Row, keys_of, table_named
from auditor.recorder.values import canonical

INFO = "auditor"
"""Our place in the `info` of a session and of an object's state, and in a logged query's options."""
_SNAPSHOTS = ("REPEATABLE READ", "SNAPSHOT")
UNSEEN_ROWS = "which rows were changed by a statement that names no primary key"
UNKNOWN_TABLE = "which rows were read or changed in a table that no metadata describes"

_carried = WeakKeyDictionary[Branch, dict[tuple[str, str], Line]]()
"""By store and key, what the transactions under a branch have read. A later one may write from that."""


class Transaction:
    def __init__(self, branch: Branch, ledger: Ledger, isolation: str, began: int) -> None:
        self.branch, self.ledger = branch, ledger
        self.savepoints: list[list[Line]] = []
        """The writes since each. Nobody else can see or overwrite them yet, so they can wait to be logged."""
        self.committed = False
        self._isolation, self._began = isolation, began
        self._closed = 0
        """When it was last known not to have committed, once it is about to."""
        self._read: set[str | None] = set()
        self._written: set[str | None] = set()
        self._carried = _carried.setdefault(branch.parent, {}) if branch.parent else {}
        self._sought: list[str] = []
        self._questions: dict[str, None] = {}

    def loaded(self, state: State, whole: bool = True) -> None:
        key = keys_of(state.mapper).key(state.identity or ())
        line = self._line("read", key, state, rows.row_of(state) if whole else {})
        state.info[INFO] = (key, line.version, line.value)
        self._log_read(line)
        self._carry(keys_of(state.mapper), state.identity or (), now())

    def flushed(self, states: dict[State, tuple[bool, bool]]) -> None:
        self._log_absences()
        for state, (is_deleted, _) in states.items():
            former = rows.former_values(state)
            if is_deleted or former is not None or state.key is None:
                self._flushed(state, is_deleted, former or {})
        if self._closed:
            self.closing()

    def _flushed(self, state: State, is_deleted: bool, former: Row) -> None:
        keys, row = keys_of(state.mapper), rows.row_of(state)
        key = keys.key(keys.identity_in(row) or state.identity or ())
        # An object can outlive the transaction that loaded it.
        if state.key and key not in self._read and (known := state.info.get(INFO)):
            read = self.ledger.line("read", known[0])
            read.version, read.value = known[1:]
            self._log_read(read)
        if state.identity and (former_key := keys.key(state.identity)) != key:
            self.log_write(self.ledger.line("delete", former_key))
        line = self._line("delete" if is_deleted else "write", key, state, row)
        if is_deleted:
            line.version, line.value = line.version + 1 if isinstance(line.version, int) else None, None
        state.info[INFO] = (key, line.version, line.value)
        self.log_write(line)
        self._changes_answers(keys, row, row | former)

    def query(self, execution: orm.ORMExecuteState, mapper: Mapper) -> Any:
        """Run it as the session would. The rows that it gives as objects are logged as they are loaded."""
        began, result = now(), execution.invoke_statement()
        statement, keys = execution.statement, keys_of(mapper)
        given = execution.parameters if isinstance(execution.parameters, dict) else {}
        equal, exact = statements.equalities(statement, given, mapper.tables)
        identity, selected = keys.identity_in(equal), getattr(statement, "column_descriptions", ())
        if not identity or not any(each["expr"] is each.get("entity") for each in selected):
            self._selected(statement, keys, equal, exact, began)
        elif exact and len(equal) == len(identity) and not _is_held(execution.session, mapper, identity):
            self._sought.append(keys.key(identity))
        self._read_tables(statement, given, began, but=mapper.tables)
        return result

    def executed(self, statement: Any, given: Parameters, began: int, changed: bool) -> None:
        """A statement that gives no objects."""
        target = [statement.table._deannotate()] if statement.is_dml else []
        self._read_tables(statement, given, began, but=target)
        if target and changed and (keys := self._keys_of(target[0])):
            self._changed(statement, keys, *statements.equalities(statement, given, target), given)

    def _keys_of(self, table: sa.FromClause) -> Keys | None:
        declared = table if isinstance(table, sa.Table) else table_named(getattr(table, "fullname", ""))
        if declared is None:
            self.branch.recorder.missed(UNKNOWN_TABLE)
            return None
        return keys_of(declared)

    def _read_tables(self, statement: Any, given: Parameters, began: int, but: Sequence[object]) -> None:
        if statements.nests_changes(statement):
            self.branch.recorder.missed(UNSEEN_ROWS)
        tables = statements.tables_in(statement)
        for table in tables:
            if table not in but and (keys := self._keys_of(table)):
                equal, exact = statements.equalities(statement, given, [table])
                self._selected(statement, keys, equal, exact and len(tables) == 1, began)

    def _selected(self, statement: Any, keys: Keys, equal: Row, exact: bool, began: int) -> None:
        if self._isolation == "SERIALIZABLE":
            # The database itself keeps each answer true, and more exactly than we could tell.
            return
        locks = getattr(statement, "_for_update_arg", None) is not None
        # One that waited for a lock has seen what was committed meanwhile.
        asked = self._began if self._isolation in _SNAPSHOTS else now() if locks else began
        if not (identity := keys.identity_in(equal)):
            sure = exact and (getattr(statement, "_limit_clause", None) is None or bool(equal))
            self.ledger.log_read(self.branch, self.ledger.question(keys.prefix, equal, asked, sure))
            return
        key = keys.key(identity)
        self._carry(keys, identity, asked)
        if self._isolation in _SNAPSHOTS:
            self._read.add(key)
            self.ledger.log_read(self.branch, self._search_for(keys, identity, asked))
        else:
            self._log_read(self.ledger.line("read", key))

    def _search_for(self, keys: Keys, identity: Sequence[object], asked: int) -> Line:
        """In place of a read that is logged after its time. Statements have no values to bind that by."""
        asked = self._began if self._isolation in _SNAPSHOTS else asked
        return self.ledger.question(keys.prefix, dict(zip(keys.columns, identity, strict=True)), asked)

    def _carry(self, keys: Keys, identity: Sequence[object], asked: int) -> None:
        if self.branch.parent:
            self._carried[self.ledger.name, keys.key(identity)] = self._search_for(keys, identity, asked)

    def _changed(self, statement: Any, keys: Keys, equal: Row, exact: bool, given: Parameters) -> None:
        self._log_absences()
        for row in statements.assigned_rows(statement, given):
            if not (identity := keys.identity_in(row if statement.is_insert else equal)):
                return self.branch.recorder.missed(UNSEEN_ROWS)
            line = self.ledger.line("delete" if statement.is_delete else "write", keys.key(identity))
            line.commutes = "relative" if statements.is_relative(statement) else None
            earlier = self._carried.get((self.ledger.name, keys.key(identity)))
            is_unconditional = statement.is_update and exact and len(equal) == len(identity)
            if earlier and is_unconditional and not line.commutes and line.key not in self._read:
                self.ledger.log_read(self.branch, replace(earlier, ts=0))
            self.log_write(line)
            self._changes_answers(keys, equal | row, row | equal)
        return None

    def end_savepoint(self, kept: bool) -> None:
        writes = self.savepoints.pop() if self.savepoints else []
        for line in writes if kept else ():
            self.log_write(line)

    def log_write(self, line: Line) -> None:
        self._written.add(line.key)
        self._carried.pop((self.ledger.name, line.key or ""), None)
        if self.savepoints:
            self.savepoints[-1].append(line)
        else:
            self.ledger.log_write(self.branch, line)

    def closing(self) -> None:
        """Others may see its work before its commit returns, so that is dated from here."""
        self._log_absences()
        self.ledger.log_answers(self.branch, self._questions)
        self._questions, self._closed = {}, now()

    def end(self) -> None:
        if self._isolation == "AUTOCOMMIT" and not self.committed:
            self.closing()
            self.committed = True
        if self.committed:
            self.branch.log(Line("commit", ts=self._closed))
            self.branch.ended = True
        else:
            self.branch.rollback()

    def _log_read(self, line: Line) -> None:
        if line.key not in self._written:
            self._read.add(line.key)
            self.ledger.log_read(self.branch, line)

    def _log_absences(self) -> None:
        """A row is loaded only as the result is fetched. One that hasn't come by now wasn't there."""
        sought, self._sought = self._sought, []
        for key in sought:
            if key not in self._read:
                line = self.ledger.line("read", key)
                line.absent = True
                self._log_read(line)

    def _changes_answers(self, keys: Keys, *versions: Row) -> None:
        for row in versions:
            found = self.ledger.questions.finding([keys.prefix], row, unfiltered=True)
            self._questions |= dict.fromkeys(found)

    def _line(self, op: str, key: str, state: State, row: Row) -> Line:
        line, mapper = self.ledger.line(op, key), state.mapper
        if mapper.version_id_col is not None and (version := row.get(mapper.version_id_col.name)) is not None:
            line.version = version if isinstance(version, int) else str(version)
        compared = rows.compared_columns(mapper).values()
        if all(name in row for name in compared):
            text = canonical({name: row[name] for name in compared})
            line.value = self.branch.recorder.logged_value(text, self.ledger.secret)
        return line


def _is_held(session: orm.Session, mapper: Mapper, identity: tuple[object, ...]) -> bool:
    return mapper.identity_key_from_primary_key(identity) in session.identity_map
