"""A branch of a recording: one method for each operation of the trace format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self

from auditor.recorder import guards
from auditor.recorder.journal import Line, Version, lock
from auditor.recorder.values import canonical

if TYPE_CHECKING:
    from auditor.core.report import Evidence
    from auditor.recorder.invocation import Invocation
    from auditor.recorder.ledger import State
    from auditor.recorder.loans import Loan
    from auditor.recorder.recorder import Recorder

entered: ContextVar[tuple["Branch", ...]] = ContextVar("entered", default=())
"""The branches whose `with` blocks this thread or task is in, innermost first."""
undoing: ContextVar["Branch | None"] = ContextVar("undoing", default=None)

_NOT_LOGGED = object()


class Branch:
    """Each method logs what the program has just done. None of them acts on the program's state.

    Leaving the `with` block neither commits nor rolls back: a speculative branch learns its fate later.
    """

    def __init__(
        self,
        recorder: "Recorder",
        id: str,
        parent: "Branch | None" = None,
        *,
        external: bool = False,
        unsure: bool = False,
    ) -> None:
        self.recorder = recorder
        self.id = id
        self.parent = parent
        self.ended = False
        """It was committed, rolled back or merged."""
        self.discarded = False
        self.replaced: dict[tuple[str, str], State] = {}
        """For each store and key that it wrote through a wrapper, what undoing would bring back."""
        self.parts: list[Branch] = []
        """Its finished tool calls. They share its fate, but aren't one atomic step with it, as if merged."""
        self.invocation: Invocation | None = parent.invocation if parent else None
        self.loans: dict[Loan, None] = {}
        """The stored values that it may change in place."""
        self.new_loans: dict[Loan, None] = {}
        """Those since it last handed work to a child."""
        self.delegations = 0
        self.is_waiting = False
        """It has left its block, and entered no other."""
        self.is_outside = external or unsure
        self._merged: list[Branch] = []
        self._written_by_hand: set[tuple[str, str]] = set()
        self._external = external
        self._unsure = unsure
        self._needs_rollback = False

    @property
    def is_kept(self) -> bool:
        return self._external or (self.ended and not self.discarded)

    def __enter__(self) -> Self:
        self.take_over()
        self.is_waiting = False
        entered.set((self, *entered.get()))
        with lock:
            self.recorder.journal.at_work += 1
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        entered.set(entered.get()[1:])
        if self not in entered.get():
            self.stop_working()
        with lock:
            self.recorder.journal.at_work -= 1
        if error is not None:
            self.fail(error)

    def lineage(self) -> "list[Branch]":
        lineage = [self]
        while parent := lineage[-1].parent:
            lineage.append(parent)
        return lineage

    def take_over(self) -> None:
        """It is about to work, and may be handed what its parent, or code outside any branch, holds."""
        for loan in list(self.recorder.journal.loans):
            loan.check()
            with lock:
                loan.give_back(None)
        if parent := self.parent:
            for loan in list(parent.new_loans):
                if loan.is_stored:
                    loan.check()
            parent.new_loans = {}
            parent.delegations += 1

    def stop_working(self) -> None:
        self.check_loans(last=self.ended)
        self.is_waiting = True
        with lock:
            for loan in list(self.loans):
                loan.stopped(self)

    def check_loans(self, *, last: bool = False, kept: bool = False) -> None:
        """Log what has been changed in place. A change to a value since replaced matters only if `kept`."""
        for loan in list(self.loans):
            if loan.is_stored or kept:
                loan.check()
            if last:
                with lock:
                    loan.give_back(self)

    def log(self, line: Line) -> None:
        line.branch, line.external = self.id, self._external
        if self._unsure:
            line.auditor_certainty = "possible"
        self.recorder.append(line)

    def read(
        self,
        key: str,
        value: object = _NOT_LOGGED,
        *,
        version: Version = None,
        absent: bool = False,
        pinned: bool = False,
        refresh: bool | None = None,
        commutes: str | None = None,
        store: str | None = None,
    ) -> None:
        line = Line("read", key, store, version=version, pinned=pinned, refresh=refresh, commutes=commutes)
        line.absent = absent
        self._by_hand(line, _NOT_LOGGED if absent else value)

    def scan(self, prefix: str, found: Iterable[str] | None = None, *, store: str | None = None) -> None:
        """A read of every key under the prefix. Give `found` only if no other key is there."""
        self._by_hand(Line("scan", prefix, store, value=None if found is None else [*map(str, found)]))

    def write(
        self,
        key: str,
        value: object = _NOT_LOGGED,
        *,
        version: Version = None,
        based_on: str | None = None,
        commutes: str | None = None,
        compensable: bool | None = None,
        idempotent: bool | None = None,
        store: str | None = None,
    ) -> None:
        line = Line("write", key, store, version=version, based_on=based_on, commutes=commutes)
        line.compensable, line.idempotent = compensable, idempotent
        self._by_hand(line, value)

    def delete(
        self, key: str, *, version: Version = None, compensable: bool | None = None, store: str | None = None
    ) -> None:
        self._by_hand(Line("delete", key, store, version=version, compensable=compensable))

    def rebind(
        self,
        key: str,
        value: object = _NOT_LOGGED,
        *,
        version: Version = None,
        commutes: str | None = None,
        store: str | None = None,
    ) -> None:
        self._by_hand(Line("rebind", key, store, version=version, commutes=commutes), value)

    def increment(self, key: str, value: int, *, id: str | None = None, store: str | None = None) -> None:
        """The number is logged as it is, since gaps can't be seen in digests."""
        self._by_hand(Line("increment", key, store, value=value, id=id))

    def lock(
        self, key: str, *, id: str | None = None, commutes: str | None = None, store: str | None = None
    ) -> None:
        """Locks with the same `commutes` label, such as "read", may be held together."""
        self._by_hand(Line("lock", key, store, id=id, commutes=commutes))

    def reserve(self, key: str, *, id: str | None = None, store: str | None = None) -> None:
        self._by_hand(Line("reserve", key, store, id=id))

    def release(self, key: str, *, id: str | None = None, store: str | None = None) -> None:
        """With a lock's `id`, it ends that hold, whoever has it."""
        self._by_hand(Line("release", key, store, id=id))

    def send(
        self, key: str, *, id: str | None = None, idempotent: bool | None = None, store: str | None = None
    ) -> None:
        self._by_hand(Line("send", key, store, id=id, idempotent=idempotent))

    def receive(self, key: str, *, id: str | None = None, store: str | None = None) -> None:
        self._by_hand(Line("receive", key, store, id=id))

    def call(
        self, key: str, *, id: str | None = None, idempotent: bool | None = None, store: str | None = None
    ) -> None:
        self._by_hand(Line("call", key, store, id=id, idempotent=idempotent))

    def compensate(
        self, key: str, *, id: str | None = None, idempotent: bool | None = None, store: str | None = None
    ) -> None:
        self._by_hand(Line("compensate", key, store, id=id, idempotent=idempotent))

    def diverge(self) -> None:
        self.check_loans()
        self.log(Line("diverge"))
        self.discarded = True

    def select(self, score: float | None = None) -> None:
        self.check_loans(kept=True)
        self.log(Line("select", score=score))

    def quarantine(self) -> None:
        self._log_with_parts(Branch.quarantine, Line("quarantine"))

    def merge(self, source: "Branch") -> None:
        for part in source.parts:
            self.merge(part)
        source.check_loans(last=True, kept=True)
        self.log(Line("merge", source=source.id))
        source.ended, source.parts = True, []
        if source.replaced or source._merged:
            self._merged.append(source)
        if source._needs_rollback:
            self._await_rollback()

    def commit(self) -> None:
        self.check_loans(last=True, kept=True)
        self._log_with_parts(Branch.commit, Line("commit"))
        self.ended, self._merged = True, []

    def rollback(self) -> None:
        self.check_loans(last=True)
        self._log_with_parts(Branch.rollback, Line("rollback"))
        self.ended = self.discarded = True

    def fail(self, error: BaseException) -> None:
        """The branch failed or was cancelled. Only the error's type is logged: its text may hold a secret.

        An audit takes the writes of a diverged branch as gone. So a branch whose writes still wait for a
        rollback logs `fail`, which leaves it open.
        """
        self.check_loans(last=True)
        if not self.ended:
            self.log(Line("fail" if self._needs_rollback else "diverge", error=type(error).__name__))
            self.discarded = True

    def check_merge(self, into: "Branch | None" = None) -> None:
        """Raise `DivergentReadError` unless the branch can be merged, or committed, as things stand."""
        self.check_loans()
        guards.check_merge(self, into)

    def check_rollback(self, *can_undo: str) -> "list[Evidence]":
        """Raise `SpeculativeRollbackError`, or return the effects to undo, latest first.

        `can_undo` holds patterns of the keys whose sends and calls the program can compensate.
        """
        self.check_loans()
        return guards.check_rollback(self, can_undo)

    def committing(self, into: "Branch | None" = None) -> guards.Step[None]:
        """`check_merge`, the block, and a commit or a merge `into` another, as one step."""
        return guards.Step(
            self, lambda: self.check_merge(into), lambda: into.merge(self) if into else self.commit()
        )

    def rolling_back(self, *can_undo: str) -> "guards.Step[list[Evidence]]":
        """`check_rollback`, the block, and a rollback, as one step. It gives the effects to undo."""
        return guards.Step(self, lambda: self.check_rollback(*can_undo), self.rollback)

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """In this block, a write through a wrapper undoes this branch's writes of that key."""
        self.check_loans()
        token, was_waiting, self.is_waiting = undoing.set(self), self.is_waiting, False
        try:
            yield
            self.check_loans()
        finally:
            undoing.reset(token)
            self.is_waiting = was_waiting

    def with_parts(self) -> "list[Branch]":
        whole = [self]
        for branch in whole:
            whole += branch.parts
        return whole

    def holdings(self) -> "list[Branch]":
        """Itself, and those whose wrapper writes it answers for."""
        held = [self]
        for branch in held:
            held += [*branch.parts, *branch._merged]
        return held

    def _log_with_parts(self, outcome: Callable[["Branch"], None], line: Line) -> None:
        for part in self.parts:
            if not (part.discarded or (part.ended and line.op == "commit")):
                outcome(part)
        self.log(line)

    def _await_rollback(self) -> None:
        """Its ancestors wait too, since their divergence would discard it."""
        branch: Branch | None = self
        while branch and not branch._needs_rollback:
            branch._needs_rollback, branch = True, branch.parent

    def _by_hand(self, line: Line, value: object = _NOT_LOGGED) -> None:
        recorder = self.recorder
        if not isinstance(line.key, str):
            line.key = str(line.key)
        secret = b""
        if line.op in ("write", "delete") and line.compensable is not False:
            self._await_rollback()
        if (
            line.store is None
            and (ledger := recorder.stores.get(line.key))
            and self._is_in(ledger.name, line)
        ):
            line.store, secret = ledger.name, ledger.secret
        else:
            line.auditor_shared, line.auditor_visible = recorder.shared, recorder.visible
        if value is not _NOT_LOGGED:
            line.value = recorder.logged_value(canonical(value), secret)
        self.log(line)

    def _is_in(self, store: str, line: Line) -> bool:
        """Whether an event is about a wrapper's record, and not about a lock or channel of the same name."""
        place = (store, line.key or "")
        if line.op in ("write", "delete"):
            self._written_by_hand.add(place)
        if line.op == "compensate":
            return place in self.replaced or place in self._written_by_hand
        return line.op in ("read", "rebind", "write", "delete")
