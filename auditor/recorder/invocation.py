"""What one invocation of a graph has read, so that a later node's write is known to rest on it.

The graph's state carries a value from the node that got it to the node that puts it back. Each node is an
atomic step of its own, so the read is logged again for the node that writes: the two are then one
read-modify-write, while the rest of the invocation needn't be atomic.
"""

from collections import defaultdict

from msgspec.structs import replace

from auditor.recorder.branch import Branch
from auditor.recorder.journal import Line, now


class Invocation:
    def __init__(self) -> None:
        self._accesses = defaultdict[tuple[str | None, str | None], list[tuple[Branch, Line]]](list)
        self._started: dict[Branch, int] = {}
        self._returned: dict[Branch, int] = {}

    def started(self, branch: Branch) -> None:
        self._started[branch] = now()

    def returned(self, branch: Branch) -> None:
        self._returned[branch] = now()

    def saw(self, branch: Branch, read: Line) -> None:
        self._accesses[read.store, read.key].append((branch, read))

    def will_write(self, branch: Branch, write: Line) -> None:
        """Log for the branch the last that its invocation knew of the key, if it has ever read it."""
        accesses = self._accesses.get((write.store, write.key))
        if not accesses:
            return
        lineage = branch.lineage()
        started = next((self._started[each] for each in lineage if each in self._started), 0)
        for earlier, line in reversed(accesses):
            if earlier is branch:
                break
            if earlier in lineage or self._passed_on(earlier, lineage, started):
                # An answer to a search is spent by the first write that it leads to.
                if not line.commutes:
                    absent = line.absent or line.op == "delete"
                    read = replace(line, op="read", ts=0, compensable=None, auditor_expires=False)
                    branch.log(replace(read, absent=absent))
                break
        accesses.append((branch, write))

    def _passed_on(self, earlier: Branch, lineage: list[Branch], started: int) -> bool:
        """Whether it returned before the other started, or to the other."""
        theirs = earlier.lineage()
        if any(each.discarded for each in theirs):
            return False
        top = next(each for each in reversed(theirs) if each not in lineage)
        if top.parent is lineage[0]:
            return top.ended or top in self._returned
        return self._returned.get(top, started) < started
