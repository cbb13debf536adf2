"""Questions about many overlapping ranges, without comparing them pair by pair."""

from collections.abc import Callable

import numpy as np

from auditor.columns.arrays import NEVER, NONE, Ints, Mask, filled, pair, sort_order, where


def cover_counts(size: int, starts: Ints, ends: Ints) -> Ints:
    """How many of the ranges [start, end) hold each place."""
    real = starts < ends
    steps = filled(size + 1, 0)
    np.add.at(steps, starts[real], np.int32(1))
    np.add.at(steps, ends[real], np.int32(-1))
    return steps[:size].cumsum(dtype=np.int32)


def merged(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The same places as these ranges [start, end) hold, as ranges that are apart and in order."""
    order = sort_order(starts)
    starts, ends = starts.take(order), np.maximum.accumulate(ends.take(order))
    begins = starts > np.roll(ends, 1)
    begins[:1] = True
    return starts[begins], ends[np.roll(begins, -1)]


class Spans:
    """Spans of time, each in a group, laid over moments that are asked about. Spans exclude both ends."""

    def __init__(self, groups: Ints, starts: Ints, ends: Ints, asked_groups: Ints, moments: Ints) -> None:
        self._order = sort_order(asked_groups, moments)
        points = pair(asked_groups, moments)[self._order]
        self._starts = points.searchsorted(pair(groups, starts), "right")
        self._ends = points.searchsorted(pair(groups, ends))

    def count(self) -> Ints:
        """For each moment, how many spans of its group hold it."""
        return self._unsorted(cover_counts(len(self._order), self._starts, self._ends))

    def latest(self, rows: Ints) -> Ints:
        """For each moment, the greatest of `rows` (one a span) among the spans that hold it, or `NEVER`."""
        real = where(self._starts < self._ends)
        starts, ends, rows = self._starts[real], self._ends[real], rows[real].astype(np.int32)
        # Two blocks of a power-of-two length cover any range; each level hands its values down to its halves.
        levels = np.frexp(ends - starts)[1] - 1
        best = filled(len(self._order), NONE)
        for level in range(int(levels.max(initial=-1)), -1, -1):
            width, here = 1 << level, levels == level
            best[width:] = np.maximum(best[width:], best[:-width])
            np.maximum.at(best, starts[here], rows[here])
            np.maximum.at(best, ends[here] - width, rows[here])
        return self._unsorted(np.where(best == NONE, NEVER, best))

    def _unsorted(self, answers: Ints) -> Ints:
        result = np.empty(len(answers), np.int32)
        result[self._order] = answers
        return result


Summary = tuple[Ints, ...]


class BlockTree:
    """Summaries of ever larger blocks of a sequence, so that a search can pass over whole blocks."""

    def __init__(self, leaves: Summary, combine: Callable[[Summary, Summary], Summary]) -> None:
        levels = [leaves]
        while (size := len(levels[-1][0])) > 1:
            right = np.minimum(np.arange(1, size + 1, 2), size - 1)
            levels.append(combine(tuple(c[::2] for c in levels[-1]), tuple(c[right] for c in levels[-1])))
        self._offsets = np.cumsum([0] + [len(level[0]) for level in levels[:-1]])
        self._columns = [np.concatenate(column) for column in zip(*levels, strict=True)]

    def first_match(
        self,
        starts: Ints,
        ends: Ints,
        may_match: Callable[[Ints, Summary], Mask],
        matches: Callable[[Ints, Ints], Mask],
    ) -> Ints:
        """For each question, the first place in its range [start, end) that matches, or `NEVER`.

        `may_match(questions, summaries)` rules blocks out; `matches(questions, places)` settles places.
        """
        found = filled(len(starts), NEVER)
        asking = where(starts < ends)
        place, level = starts[asking].astype(np.int64), np.zeros(len(asking), np.int64)
        while len(asking):
            block = self._offsets[level] + (place >> level)
            promising = may_match(asking, tuple(column[block] for column in self._columns))
            leaves = where(promising & (level == 0))
            promising[leaves] = matches(asking[leaves], place[leaves])
            done = promising & (level == 0)
            found[asking[done]] = place[done]
            place = np.where(promising, place, place + (1 << level))
            can_widen = ((place >> level) & 1 == 0) & (level + 1 < len(self._offsets))
            level = np.where(promising, level - 1, level + can_widen)
            going = ~done & (place < ends[asking])
            asking, place, level = asking[going], place[going], level[going]
        return found


def earliest_by_label(left: Summary, right: Summary) -> Summary:
    """Of two blocks: the earliest moment, its label, and the earliest moment under another label."""
    left_first = left[0] <= right[0]
    first, second = (
        [np.where(wanted, one, other) for one, other in zip(left, right, strict=True)]
        for wanted in (left_first, ~left_first)
    )
    return first[0], first[1], np.minimum(first[2], np.where(second[1] == first[1], second[2], second[0]))
