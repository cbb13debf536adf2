"""Values that a store in memory has handed out, and that the program can change in place.

Such a change is a write. It is found by comparing the value with what it was: when the key is next used,
and when a branch that holds it enters or leaves a block, or learns its fate.
"""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from auditor.recorder.branch import Branch
from auditor.recorder.journal import lock, now
from auditor.recorder.ledger import ABSENT, Ledger, mark_of
from auditor.recorder.searches import prefixes_of
from auditor.recorder.values import canonical
from auditor.recorder.write import Write

UNKNOWN_AUTHOR = "which branch changed a stored value in place. Assign the value again after changing it"
CHANGED_LATE = "whether a change in place was lost, as another branch replaced the value meanwhile"
_FIXED = (str, int, float, bytes, type(None), Decimal, date, frozenset)


class Loan:
    def __init__(self, ledger: Ledger, key: str, value: object, mark: int, actor: Branch) -> None:
        self._ledger, self._key, self.value, self.mark = ledger, key, value, mark
        self._recorder, self.is_stored = actor.recorder, True
        self._holders: dict[Branch, int] = {}
        """Each with how often it had handed work to a child, which may have been given the value."""
        self._outsider: Branch | None = None
        self._suspects: set[Branch] = set()
        """One of these has made the latest change, and may be about to assign the value."""

    def lend(self, actor: Branch) -> None:
        if self._suspects and actor not in self._suspects:
            self._give_up()
        if actor.is_outside:
            self._outsider = actor
            actor.recorder.journal.loans[self] = None
        else:
            self._holders[actor] = actor.delegations
            actor.loans[self] = actor.new_loans[self] = None

    def give_back(self, holder: Branch | None) -> None:
        """None stands for code outside any branch."""
        if holder:
            self.stopped(holder)
            self._holders.pop(holder, None)
            holder.loans.pop(self, None)
            holder.new_loans.pop(self, None)
        elif self._outsider:
            self._outsider.recorder.journal.loans.pop(self, None)
            self._outsider = None

    def stopped(self, holder: Branch) -> None:
        if self._suspects == {holder}:
            self._give_up()
        self._suspects.discard(holder)

    def assigned(self, actor: Branch, mark: int) -> None:
        if actor in self._suspects and mark == self.mark:
            self._suspects = set()
        elif self._suspects:
            self._give_up()

    def may_be_changed_by_another(self, actor: Branch) -> bool:
        return bool(self._holders) and actor not in self._holders

    def is_only_with(self, actor: Branch) -> bool:
        return len(self._holders) == 1 and actor in self._holders and not self._outsider

    def replaced_by(self, actor: Branch) -> None:
        """Whatever was changed is part of that write."""
        self.is_stored = False
        self.give_back(actor)
        self.give_back(None)
        if self._holders:
            self.mark = mark_of(canonical(self.value))

    def check(self) -> None:
        known = self.mark
        if (mark := mark_of(canonical(self.value))) != known:
            with lock:
                if self.mark == known:
                    self.changed(mark)

    def changed(self, mark: int) -> None:
        ledger, key, value = self._ledger, self._key, self.value
        if key in ledger.under_way:
            return
        self.mark = mark
        if not self.is_stored:
            self._recorder.missed(CHANGED_LATE)
        elif self._suspects:
            self._give_up()
        elif author := self._author(suspects := self._likely_authors()):
            record = value if isinstance(value, Mapping) else {}
            searches = ledger.questions.finding(prefixes_of(key), record, unfiltered=False)
            Write(ledger, author, key, value, questions=searches, in_place=True).done(now())
        else:
            self._suspects = {each for each in suspects if not each.is_waiting}
            if not self._suspects:
                self._give_up()

    def _give_up(self) -> None:
        self._suspects = set()
        self._recorder.missed(UNKNOWN_AUTHOR)

    def _likely_authors(self) -> set[Branch]:
        working = {each for each in self._holders if not each.is_waiting} or set(self._holders)
        return working - {ancestor for each in working for ancestor in each.lineage()[1:]}

    def _author(self, suspects: set[Branch]) -> Branch | None:
        if len(suspects) != 1:
            return None if suspects else self._outsider
        (author,) = suspects
        return author if author.delegations == self._holders[author] else None


class Loans:
    """Those of one store. The caller of `lent` and `written` holds `lock`."""

    def __init__(self, ledger: Ledger, keeps_written: bool) -> None:
        self._ledger, self._keeps_written = ledger, keeps_written
        self._by_key: dict[str, Loan] = {}

    def lent(self, actor: Branch, key: str, value: object, mark: int) -> None:
        loan = self._by_key.get(key)
        if loan and loan.value is value:
            if loan.mark != mark:
                loan.changed(mark)
        elif not _can_change(value):
            self._by_key.pop(key, None)
            return
        else:
            loan = self._by_key[key] = Loan(self._ledger, key, value, mark, actor)
        loan.lend(actor)

    def will_write(self, actor: Branch, key: str, value: object) -> None:
        loan = self._by_key.get(key)
        if loan and loan.value is not value and loan.may_be_changed_by_another(actor):
            loan.check()

    def written(self, actor: Branch, key: str, value: object, mark: int) -> None:
        loan = self._by_key.get(key)
        if loan:
            loan.assigned(actor, mark)
        keeps = self._keeps_written and _can_change(value)
        if loan and keeps and (loan.value is value or loan.is_only_with(actor)):
            loan.value, loan.mark = value, mark
            loan.lend(actor)
            return
        if loan:
            self._by_key.pop(key).replaced_by(actor)
        if keeps:
            self.lent(actor, key, value, mark)


def _can_change(value: object) -> bool:
    return type(value) is dict or not (value is ABSENT or isinstance(value, _FIXED))
