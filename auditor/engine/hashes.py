"""A set for millions of names, which keeps only their hashes."""

from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np


class Hashes:
    """Add all the names before asking about any. A hash has 64 bits, as a finding's id has."""

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self._added = array("q", map(hash, names))

    def add(self, name: Hashable) -> None:
        self._added.append(hash(name))

    def update(self, names: Iterable[Hashable]) -> None:
        self._added.extend(map(hash, names))

    def __len__(self) -> int:
        return len(self._distinct)

    def __contains__(self, name: Hashable) -> bool:
        return self._find(name) is not None

    def __le__(self, other: "Hashes") -> bool:
        return bool(np.isin(self._distinct, other._distinct, assume_unique=True).all())

    def first_place(self, name: Hashable) -> int | None:
        """How many names were added before this one first was."""
        found = self._find(name)
        return None if found is None else self._first_places[found]

    def most_common(self, limit: int) -> "Hashes":
        """Of names that are as common, those that were added first."""
        distinct, first, counts = np.unique(self._added, return_index=True, return_counts=True)
        common = Hashes()
        common._added.extend(distinct[np.lexsort((first, -counts))[:limit]].tolist())
        return common

    def _find(self, name: Hashable) -> int | None:
        distinct, wanted = self._distinct, hash(name)
        place = bisect_left(distinct, wanted)
        return place if place < len(distinct) and distinct[place] == wanted else None

    @cached_property
    def _distinct(self) -> memoryview:
        # Not `np.unique`, whose hash table takes several times the memory.
        ordered = np.sort(self._added)
        return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]).data

    @cached_property
    def _first_places(self) -> memoryview:
        return np.unique(self._added, return_index=True)[1].data
