"""One write through a wrapper, from the call of the store until it is logged."""

from collections.abc import Iterable
from typing import Self

from auditor.recorder.branch import Branch, undoing
from auditor.recorder.journal import lock, tick
from auditor.recorder.ledger import ABSENT, Ledger, mark_of, text_of


class Write:
    """A `with` block around the store's own write. It is logged once a read sees it, or else at the end."""

    def __init__(
        self,
        ledger: Ledger,
        actor: Branch,
        key: str,
        value: object,
        *,
        expires: bool = False,
        questions: Iterable[str] = (),
        changes_keys: bool = False,
        in_place: bool = False,
    ) -> None:
        self._ledger, self.key, self._expires = ledger, key, expires and value is not ABSENT
        self.actor, self._undoes, self._value = actor, undoing.get() is actor, value
        self._loans = None if in_place else ledger.loans
        if self._loans:
            self._loans.will_write(actor, key, value)
        text = text_of(value)
        self.mark = mark_of(text)
        self.line = ledger.line("delete" if text is None else "write", key)
        self.line.value = text and self.actor.recorder.logged_value(text, ledger.secret)
        self.questions, self.changes_keys = questions, changes_keys
        self.unsure_questions: Iterable[str] = ()

    def __enter__(self) -> Self:
        with lock:
            self._began = tick()
            self._ledger.under_way.setdefault(self.key, []).append(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with lock:
            if self in self._ledger.under_way.get(self.key, ()):
                if error is None:
                    self.took_effect()
                else:
                    self._leave()

    def done(self, began: int) -> None:
        """In place of the block, for a write that is known only once it has been made."""
        with lock, self:
            self._began = began

    def may_take_effect(self) -> None:
        """It was cancelled on its way to the store."""
        with lock:
            if self in self._ledger.under_way.get(self.key, ()):
                self.line.auditor_certainty = "possible"
                self.took_effect()

    def took_effect(self) -> None:
        ledger, key, line = self._ledger, self.key, self.line
        self._leave()
        if self._loans:
            self._loans.written(self.actor, key, self._value, self.mark)
        # Dated when it began, so that it precedes another process's read of it. But a scan is taken to have
        # seen every delete before it, so those are dated when they end, and the scan when it began.
        began = 0 if ledger.exclusive or line.op == "delete" else self._began
        place = (ledger.name, key)
        if self._undoes and (writers := [b for b in self.actor.holdings() if place in b.replaced]):
            before = min((writer.replaced.pop(place) for writer in writers), key=lambda state: state.since)
            ledger.advance(key, self.mark, self._began, before)
            ledger.note_unsettled(key, None)
            for writer in writers:
                undo = ledger.line("compensate", key)
                undo.ts = began
                writer.log(undo)
            return
        if place not in self.actor.replaced:
            self.actor.replaced[place] = ledger.state(key)
        line.version, line.ts = ledger.advance(key, self.mark, self._began).version, began
        # It went straight into the store, where it stays whatever becomes of the branch.
        line.compensable = None if ledger.undo else False
        line.auditor_expires = self._expires
        if self.changes_keys:
            ledger.note_unsettled(key, self.actor)
        ledger.log_write(self.actor, line)
        if self.questions:
            ledger.log_answers(self.actor, self.questions)
        if self.unsure_questions:
            ledger.log_answers(self.actor, self.unsure_questions, sure=False)

    def _leave(self) -> None:
        under_way = self._ledger.under_way
        under_way[self.key].remove(self)
        if not under_way[self.key]:
            del under_way[self.key]
