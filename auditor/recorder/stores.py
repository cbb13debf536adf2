"""Finds a store's ledger, so that all that wrap one store in a process count the same versions."""

import os
import sys
import weakref
from contextlib import suppress

from auditor.recorder.journal import lock
from auditor.recorder.ledger import Ledger
from auditor.recorder.recorder import Recorder

_ledgers = weakref.WeakSet[Ledger]()
_by_name = weakref.WeakValueDictionary[tuple[str, bool], Ledger]()
_by_object: dict[int, tuple[object, Ledger]] = {}
"""Each with a weak reference to the store or, since a dict can't have one, with the store."""
_next_sweep = 0


def ledger_of(store: object, recorder: Recorder, name: str | None, exclusive: bool) -> Ledger:
    """`name` says where the store is, if that is known. It is the same in every process."""
    with lock:
        known = _by_object.get(id(store))
        ledger = _by_name.get((name, exclusive)) if name else known and known[1]
        if not ledger or (exclusive and not ledger.exclusive):
            shared = True if name or exclusive else None
            ledger = Ledger(name or type(store).__name__, exclusive=exclusive, shared=shared)
            _ledgers.add(ledger)
            if name:
                _by_name[name, exclusive] = ledger
        _keep_with(store, ledger)
        if not ledger.exclusive:
            ledger.questions.share_in(recorder.journal.folder)
        ledger.first_run = ledger.first_run or recorder.run
        if recorder.run != ledger.first_run:
            ledger.shared = True
        return ledger


def _keep_with(store: object, ledger: Ledger) -> None:
    global _next_sweep
    holder, place = store, id(store)
    with suppress(TypeError):
        holder = weakref.ref(store, lambda _: _by_object.pop(place, None))
    _by_object[place] = (holder, ledger)
    _next_sweep -= 1
    if _next_sweep < 0:
        for other, entry in list(_by_object.items()):
            # The entry and the call are all that refer to a store that the program has dropped.
            if not isinstance(entry[0], weakref.ref) and sys.getrefcount(entry[0]) <= 2:
                del _by_object[other]
        _next_sweep = len(_by_object) // 2


def _after_fork() -> None:
    for ledger in _ledgers:
        ledger.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
