"""The file to which one process writes all its runs."""

import logging
import os
import threading
import time
import weakref
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from auditor.core.vocabulary import Certainty, Undo, Visibility

if TYPE_CHECKING:
    from auditor.recorder.loans import Loan

Version = int | str | None


class Line(msgspec.Struct, omit_defaults=True, gc=False):
    """An event as it is written."""

    op: str
    key: str | None = None
    store: str | None = None
    branch: str = ""
    run: str = ""
    seq: int = 0
    ts: int = 0
    agent: str | None = None
    external: bool = False
    parent: str | None = None
    source: str | None = None
    id: str | int | None = None
    version: Version | float = None
    value: object = None
    absent: bool = False
    based_on: str | None = None
    pinned: bool = False
    refresh: bool | None = None
    commutes: str | None = None
    compensable: bool | None = None
    idempotent: bool | None = None
    cost: float | None = None
    score: float | None = None
    error: str | None = None
    auditor_shared: bool | None = None
    auditor_visible: Visibility | None = None
    auditor_undo: Undo | None = None
    auditor_certainty: Certainty | None = None
    auditor_expires: bool = False
    auditor_gap: str | None = None


LOST_EVENTS = "events that the recorder could not write"

_encode = msgspec.json.Encoder(enc_hook=str).encode
_journals = weakref.WeakValueDictionary[Path, "Journal"]()
_token = os.urandom(6).hex()
_latest = 0
lock = threading.RLock()
"""Held while anything is logged or counted, and never while the program's own code runs."""


def now() -> int:
    """The time, which never repeats or goes back, whatever the clock does."""
    with lock:
        return tick()


def tick() -> int:
    """`now`, for a caller that holds `lock`."""
    global _latest
    moment = time.time_ns()
    _latest = moment if moment > _latest else _latest + 1
    return _latest


def journal_in(folder: Path) -> "Journal":
    """A server makes a recorder for each request. They share a file, so that a guard has few to watch."""
    with lock:
        journal = _journals.get(folder) or _journals.setdefault(folder, Journal(folder))
        journal.follow_rotation()
        return journal


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = _token
        """Names the process."""
        self.at_work = 0
        """How many branches are running now, in any thread or task."""
        self.loans: dict[Loan, None] = {}
        """What code outside any branch has been handed since a branch last started."""
        self.lost = 0
        """How many events could not be written since the last that could."""
        self._descriptor: int | None = None
        self._unwritten = b""

    def append(self, line: Line) -> None:
        """Hand the line to the kernel, so that it outlives the process. The caller holds `lock`.

        A full disk is no reason to fail what the program has already done. The loss is marked on the next
        line that can be written, so that the audit can't call the recording clean.
        """
        try:
            if self.lost:
                self._flush()
                line.auditor_gap = LOST_EVENTS
            self._unwritten = _encoded(line)
            self._flush()
            self.lost = 0
        except OSError as error:
            if not self.lost:
                logging.getLogger("auditor").error("events are being lost from %s: %s", self.folder, error)
            self.lost += 1

    def follow_rotation(self) -> None:
        if self._descriptor is not None and not os.access(self._path, os.F_OK):
            self.close()

    def close(self) -> None:
        if self._descriptor is not None:
            self._close()
        self._descriptor, self._unwritten = None, b""

    def _flush(self) -> None:
        if self._descriptor is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._path = self.folder / f"events.{self.token}.jsonl"
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            self._close = weakref.finalize(self, os.close, self._descriptor)
            # Exit handlers may still record, and the kernel closes the file after them.
            self._close.atexit = False
        while self._unwritten:
            self._unwritten = self._unwritten[os.write(self._descriptor, self._unwritten) :]


def _encoded(line: Line) -> bytes:
    try:
        return _encode(line) + b"\n"
    except UnicodeEncodeError:
        # A file's name needn't be valid Unicode.
        def spelled(cell: object) -> object:
            if isinstance(cell, list):
                return [*map(spelled, cell)]
            return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell

        return _encode(Line(*map(spelled, msgspec.structs.astuple(line)))) + b"\n"  # type: ignore[arg-type]


def _after_fork() -> None:
    global _token
    lock.release()
    _token = os.urandom(6).hex()
    for journal in _journals.values():
        journal.token = _token
        journal.close()


if hasattr(os, "register_at_fork"):
    # The child must not inherit a lock that another thread holds, nor share its parent's file.
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_after_fork)
