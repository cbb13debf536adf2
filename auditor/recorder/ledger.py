"""What this process knows of a wrapped store, whichever recorder wraps it: its name, and each key's version.

The store is called as the program would call it, so operations overlap, and each is logged when it returns.
A read then finds its version by its value: that of a write still under way, or of one just replaced.
"""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import msgspec

from auditor.core.vocabulary import Undo, Visibility
from auditor.recorder.branch import Branch, undoing
from auditor.recorder.journal import Line, Version, lock, now, tick
from auditor.recorder.searches import COMMUTES, Questions
from auditor.recorder.values import PROCESS_SECRET, canonical

if TYPE_CHECKING:
    from auditor.recorder.loans import Loans
    from auditor.recorder.recorder import Recorder
    from auditor.recorder.write import Write

ABSENT = object()
"""Stands for the value of a key that is missing or deleted."""
ABSENT_MARK = 0
_MOST_REMEMBERED = 100_000


class State(msgspec.Struct, frozen=True, gc=False):
    version: Version
    mark: int | None
    """A hash of the value, if that is known."""
    since: int = 0
    overlapped: bool = False
    """Its write began before the one before it had returned."""
    writes: int = 0


_INITIAL, _UNCOUNTED = State(0, None), State(None, None)


class Ledger:
    """Versions are counted only for an `exclusive` store, which no other process changes.

    Elsewhere a count would miss the others' writes, so the audit binds reads by value.
    """

    def __init__(self, name: str, *, exclusive: bool, shared: bool | None) -> None:
        self.name = self._base_name = name
        self.exclusive = exclusive
        self.shared = shared
        self.visible: Visibility = "at-once"
        self.undo: Undo | None = None
        self.secret = PROCESS_SECRET if exclusive else b""
        self.questions = Questions(name, self.secret)
        self.knows_inserts = exclusive
        """Its wrapper can tell an insert from an update without having searched."""
        self.loans: Loans | None = None
        """Of a store that hands out the very objects that it holds."""
        self.first_run: str | None = None
        self.start()

    def start(self) -> None:
        """Also runs in a forked child, whose copy of an exclusive store is another store."""
        if self.exclusive:
            self.name = f"{self._base_name}@{os.urandom(6).hex()}"
        self._states: dict[str, State] = {}
        self._replaced = deque[tuple[str, State]](maxlen=4096)
        self.under_way: dict[str, list[Write]] = {}
        self._present: set[str] = set()
        """Keys that were lately seen, so that a write of one is no insert."""
        self._unsettled: dict[str, Branch] = {}
        """Keys that were made or removed by a branch which may yet lose."""
        self._most_unsettled = 0
        self.only_turn = threading.RLock()
        self._turns = weakref.WeakValueDictionary[str, threading.RLock]()

    def line(self, op: str, key: str | None) -> Line:
        return Line(
            op,
            key,
            self.name,
            auditor_shared=self.shared,
            auditor_visible=self.visible,
            auditor_undo=self.undo,
        )

    def turn(self, key: str) -> AbstractContextManager[object]:
        """Threads that write one key take turns, or the log couldn't say whose write stands."""
        with lock:
            return self._turns.get(key) or self._turns.setdefault(key, threading.RLock())

    def read(self, recorder: "Recorder", key: str, value: object, began: int) -> None:
        actor, text = actor_for(recorder), text_of(value)
        with lock:
            self.log_read(actor, self._read_line(actor, key, value, text, began))

    def scan(self, recorder: "Recorder", prefix: str, values: Mapping[str, object], began: int) -> None:
        """Exactly these keys are under the prefix, with these values."""
        actor, texts = actor_for(recorder), {key: text_of(value) for key, value in values.items()}
        found = dict.fromkeys(key for key in values if key.startswith(prefix))
        with lock:
            self._catch_up_with(prefix, found, lambda write: write.mark == ABSENT_MARK)
            reads = [self._read_line(actor, key, values[key], text, began) for key, text in texts.items()]
            line = self.line("scan", prefix)
            line.value, line.ts = [*found], began
            actor.log(line)
            for read in reads:
                self.log_read(actor, read)
            if actor.invocation:
                actor.invocation.saw(actor, self.question(prefix, {}, began))

    def listing(
        self,
        recorder: "Recorder",
        prefix: str,
        question: Line,
        keys: Iterable[str],
        finds: Callable[[str], bool] = bool,
    ) -> None:
        """A search that gives names alone. A `scan` would read their contents too, and conflict with updates.

        `finds` says whether it would find a key under the prefix.
        """
        actor, found = actor_for(recorder), set(keys)
        with lock:
            self.log_read(actor, question)
            self._note_present(found)
            self._catch_up_with(prefix, found, lambda write: write.changes_keys and finds(write.key))
            self.read_unsettled(actor, prefix, finds, found.__contains__)

    def read_unsettled(
        self,
        actor: Branch,
        prefix: str,
        finds: Callable[[str], bool],
        is_there: Callable[[str], bool],
        sure: bool = True,
    ) -> None:
        """A list of names shows what other branches have made or removed, though they may yet lose."""
        with lock:
            self._forget_settled()
            for key, author in self._unsettled.items():
                if author is not actor and key.startswith(prefix) and finds(key):
                    line = self.line("read", key)
                    line.absent, line.auditor_certainty = not is_there(key), None if sure else "possible"
                    line.version = self.state(key).version if self.exclusive else None
                    self.log_read(actor, line)

    def _catch_up_with(self, prefix: str, found: Container[str], shows: Callable[["Write"], bool]) -> None:
        """Log the inserts and deletes that are still under way, and that a search has already seen."""
        for write in [
            write for key, writes in self.under_way.items() if key.startswith(prefix) for write in writes
        ]:
            if shows(write) and (write.key in found) == (write.mark != ABSENT_MARK):
                write.took_effect()

    def note_unsettled(self, key: str, author: Branch | None) -> None:
        if author is None:
            self._unsettled.pop(key, None)
            return
        self._unsettled[key] = author
        if len(self._unsettled) > self._most_unsettled:
            self._forget_settled()

    def _forget_settled(self) -> None:
        self._unsettled = {key: author for key, author in self._unsettled.items() if not author.is_kept}
        self._most_unsettled = 2 * len(self._unsettled) + 100

    def _note_present(self, keys: Iterable[str]) -> None:
        if len(self._present) > _MOST_REMEMBERED:
            self._present.clear()
        self._present.update(keys)

    def question(self, prefix: str, equal: Mapping[str, object], asked: int, sure: bool = True) -> Line:
        """The read by a search for the records with these fields. `sure` if it would find every one."""
        with lock:
            line = self.line("read", self.questions.ask(prefix, equal))
        line.version, line.auditor_certainty = asked, None if sure else "possible"
        return line

    def log_read(self, actor: Branch, line: Line) -> None:
        with lock:
            self._claim(actor.recorder.stores, line.key)
            actor.log(line)
            if actor.invocation:
                actor.invocation.saw(actor, line)

    def log_write(self, actor: Branch, line: Line) -> None:
        with lock:
            self._claim(actor.recorder.stores, line.key)
            if actor.invocation:
                actor.invocation.will_write(actor, line)
            actor.log(line)

    def log_answers(self, actor: Branch, questions: Iterable[str], sure: bool = True) -> None:
        for question in questions:
            line = self.line("write", question)
            line.version, line.commutes, line.auditor_undo = now(), COMMUTES, "rollback"
            if not (sure and (self.knows_inserts or self.questions.is_own(question))):
                line.auditor_certainty = "possible"
            self.log_write(actor, line)

    def _claim(self, stores: dict[str | None, "Ledger"], key: str | None) -> None:
        if len(stores) > _MOST_REMEMBERED:
            stores.clear()
        stores[key] = self

    def _read_line(self, actor: Branch, key: str, value: object, text: bytes | None, began: int) -> Line:
        if text is None:
            self._present.discard(key)
        elif not self.exclusive or key not in self._states:
            self._note_present([key])
        line = self.line("read", key)
        mark = mark_of(text)
        if self.loans:
            self.loans.lent(actor, key, value, mark)
        line.version = self._version_seen(actor, key, mark, began)
        line.absent, line.value = text is None, text and actor.recorder.logged_value(text, self.secret)
        return line

    def _version_seen(self, actor: Branch, key: str, mark: int, began: int) -> Version:
        state = self._states.get(key, _INITIAL)
        if mark != state.mark:
            if write := next((each for each in self.under_way.get(key, ()) if each.mark == mark), None):
                write.took_effect()
                state = self._states.get(key, _INITIAL)
            elif state is not _INITIAL:
                state = self._other_state(actor, key, state, mark, began)
        return state.version if self.exclusive else None

    def _other_state(self, actor: Branch, key: str, state: State, mark: int, began: int) -> State:
        """What a read saw, if not the latest write."""
        later = state
        for its_key, earlier in reversed(self._replaced) if state.since > began or state.overlapped else ():
            if its_key == key:
                if later.since > began and earlier.mark in (mark, None):
                    return earlier
                if later.overlapped and earlier.mark == mark:
                    # Two writes took effect in the other order than they returned in.
                    return self.advance(key, mark, now())
                if later.since < began and not later.overlapped:
                    break
                later = earlier
        if mark == ABSENT_MARK and state.since < began:
            line = self.line("delete", key)
            state = self.advance(key, mark, now())
            line.version = state.version
            actor.recorder.external("expiry").log(line)
        # Else it was changed by someone unknown, and still bears what its writer put there.
        return state

    def advance(self, key: str, mark: int, began: int, restored: State | None = None) -> State:
        """The key's next state, or one that an undo has brought back."""
        if mark == ABSENT_MARK:
            self._present.discard(key)
        if not self.exclusive:
            return _UNCOUNTED
        earlier = self._states.get(key, _INITIAL)
        count = earlier.writes + (not restored)
        state = State(restored.version if restored else count, mark, tick(), began < earlier.since, count)
        self._replaced.append((key, earlier))
        self._states[key] = state
        return state

    def may_lack(self, key: str) -> bool:
        mark = self.state(key).mark
        return key not in self._present if mark is None else mark == ABSENT_MARK

    def state(self, key: str) -> State:
        return self._states.get(key, _INITIAL)


def actor_for(recorder: "Recorder") -> Branch:
    if branch := undoing.get() or recorder.acting():
        return branch
    if recorder.journal.at_work:
        # This may be a running branch's thread, which has lost its context.
        return Branch(recorder, "unattributed", unsure=True)
    return recorder.external("outside")


def text_of(value: object) -> bytes | None:
    return None if value is ABSENT else canonical(value)


def mark_of(text: bytes | None) -> int:
    return ABSENT_MARK if text is None else hash(text)
