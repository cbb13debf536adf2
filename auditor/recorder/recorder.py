"""The recording of one run."""

import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from auditor.core.vocabulary import Visibility
from auditor.recorder.branch import Branch, entered
from auditor.recorder.journal import Line, journal_in, lock, tick
from auditor.recorder.values import digest, in_full

if TYPE_CHECKING:
    from auditor.recorder.ledger import Ledger

locators: list[Callable[[], Branch | None]] = []
"""Each gives the branch that a framework is running, unless a `with` block has been entered inside that."""


class Recorder:
    """Writes the events of one run, such as a request, to `folder`. Threads and tasks can share it.

    Values are logged as digests unless `values` is true. Of the keys that branches log by hand, `shared` says
    whether every run means the same records, and `visible` when others see a write. Wrappers say that
    themselves.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        run: str,
        values: bool = False,
        shared: bool | None = None,
        visible: Visibility | None = None,
    ) -> None:
        if not run:
            raise ValueError("run is empty. Name the request, conversation or job, by its id")
        if visible not in (None, *get_args(Visibility)):
            raise ValueError(f'visible is {visible!r}. Give "at-once" or "on-commit"')
        self.journal = journal_in(Path(folder).absolute())
        self.run = str(run)
        self.shared, self.visible = shared, visible
        self.logged_value: Callable[[bytes, bytes], object] = in_full if values else digest
        self.stores: dict[str | None, Ledger] = {}
        """By key: the wrapped store in which it was lately used. An event logged by hand means that too."""
        self._missed: set[str] = set()
        self._start()

    def _start(self) -> None:
        """Also runs in a forked child, which must not share its parent's ids."""
        self._file = self.journal.token
        self._token = os.urandom(3).hex()
        self._uses = Counter[str]()
        self._written = 0

    def __reduce__(self) -> tuple[object, ...]:
        """A copy that is sent to another process writes to that process's file."""
        return self._copier(self.run), (self.journal.folder,)

    def for_run(self, run: str) -> "Recorder":
        """A recorder of another run, with the same folder and settings."""
        return self._copier(run)(self.journal.folder)

    def branch(
        self, name: str, *, parent: Branch | None = None, agent: str | None = None, cost: float | None = None
    ) -> Branch:
        """Start a branch. Its parent is the current branch, unless one is given."""
        return self.spawn(self.unique_id(name), parent or self.current(), agent, cost)

    def spawn(
        self, id: str, parent: Branch | None, agent: str | None = None, cost: float | None = None
    ) -> Branch:
        branch = Branch(self, id, parent)
        branch.take_over()
        branch.log(Line("spawn", parent=parent.id if parent else None, agent=agent and str(agent), cost=cost))
        return branch

    def attach(self, id: str) -> Branch:
        """The branch with this `id`, which another process started."""
        return Branch(self, id)

    def external(self, name: str) -> Branch:
        """An outside party, each of whose events is final at once."""
        return Branch(self, name, external=True)

    def current(self) -> Branch | None:
        """The branch of this run that the calling thread or task is working for."""
        return next((branch for branch in _working_for() if branch.recorder.run == self.run), None)

    def acting(self) -> Branch | None:
        """The current branch of any run in this folder: a store is wrapped once, and serves every request."""
        branches = _working_for()
        if branches and branches[0].recorder is self:
            return branches[0]
        return self.current() or next((b for b in branches if b.recorder.journal is self.journal), None)

    def unique_id(self, name: str) -> str:
        """An id that no other thread or process uses, even if it picks the same name."""
        with lock:
            if self._file is not self.journal.token:
                self._start()
            self._uses[name] += 1
            uses = self._uses[name]
        return f"{name}@{self._token}" if uses == 1 else f"{name}@{self._token}.{uses}"

    def append(self, line: Line) -> None:
        """Each recorder counts `seq` from 1. So a run with several recorders is ordered by `ts`."""
        with lock:
            if self._file is not self.journal.token:
                self._start()
            self._written += 1
            line.run, line.seq, line.ts = self.run, self._written, line.ts or tick()
            self.journal.append(line)

    def missed(self, what: str) -> None:
        """Say that the program did something which can't be recorded, so that no audit calls it clean."""
        if what not in self._missed:
            self._missed.add(what)
            self.external("recorder").log(Line("commit", auditor_gap=what))

    def _copier(self, run: str) -> Callable[[Path], "Recorder"]:
        return partial(
            Recorder, run=run, values=self.logged_value is in_full, shared=self.shared, visible=self.visible
        )


def _working_for() -> tuple[Branch, ...]:
    """Innermost first."""
    for locate in locators:
        if branch := locate():
            return (branch, *entered.get())
    return entered.get()
