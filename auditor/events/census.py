"""Numbers a trace's runs as they appear, and counts their events, without keeping their names."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from auditor.columns.arrays import NONE, Ints, changes, filled, where
from auditor.events.spill_buffer import SpillBuffer


class Census:
    """Columns by run. In a trace on disk a name stands by its hash, which two share once in 2**64."""

    def __init__(
        self, tables: Iterable[pl.Series], event_bytes: Sequence[int], on_disk: bool, budget: int
    ) -> None:
        """`tables` gives each table's column of runs, and `event_bytes` what each of its events costs."""
        self._stretches = SpillBuffer(budget // 2)
        seen = RunningNumbers() if on_disk else _Codes()
        for table, names in enumerate(tables):
            # Logs often come run by run, so there are far fewer stretches to look up than events.
            identities = (names.cast(pl.String).hash() if on_disk else names.to_physical()).to_numpy()
            starts = where(changes(identities))
            runs, lengths = (
                seen.numbers(identities.take(starts)),
                np.diff(starts, append=len(names)).astype(np.int32),
            )
            self._stretches.put(table, pl.DataFrame({"number": runs, "length": lengths}))
        self.events, self.last_table = filled(seen.count, 0), filled(seen.count, NONE)
        self.bytes = np.zeros(seen.count, np.float32)
        del seen
        for table in range(len(event_bytes)):
            runs, lengths = self.stretches(table)
            np.add.at(self.events, runs, lengths)
            np.add.at(self.bytes, runs, lengths.astype(np.float32) * event_bytes[table])
            self.last_table[runs] = table

    def stretches(self, table: int) -> tuple[Ints, Ints]:
        """The run of each stretch of a table's events, and its length."""
        (stretches,) = self._stretches.get(table)
        return stretches["number"].to_numpy(), stretches["length"].to_numpy()

    def runs_in(self, table: int) -> Ints:
        return np.repeat(*self.stretches(table))


class _Codes:
    def __init__(self) -> None:
        self._number, self.count = filled(0, NONE), 0

    def numbers(self, codes: Ints) -> Ints:
        if (more := int(codes.max(initial=0)) + 1 - len(self._number)) > 0:
            self._number = np.append(self._number, filled(max(more, len(self._number)), NONE))
        new = pl.Series(codes[self._number.take(codes) == NONE]).unique(maintain_order=True).to_numpy()
        self._number[new] = self.count + np.arange(len(new), dtype=np.int32)
        self.count += len(new)
        return self._number.take(codes)


class RunningNumbers:
    """Of hashes, as they appear. They lie in sorted blocks, each over twice as long as the next."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Ints, Ints]] = []
        self.count = 0

    def numbers(self, hashes: Ints) -> Ints:
        distinct, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        number = filled(len(distinct), NONE)
        for known, its_number in self._blocks:
            place = known.searchsorted(distinct).clip(max=len(known) - 1)
            number = np.where(known.take(place) == distinct, its_number.take(place), number)
        new = where(number == NONE)
        number[new[firsts[new].argsort()]] = self.count + np.arange(len(new))
        self.count += len(new)
        known, its_number = distinct[new], number[new]
        while self._blocks and len(self._blocks[-1][0]) <= 2 * len(known):
            older, older_number = self._blocks.pop()
            place = older.searchsorted(known)
            known, its_number = np.insert(older, place, known), np.insert(older_number, place, its_number)
        if len(known):
            self._blocks.append((known, its_number))
        return number.take(inverse)
