"""Sorting, numbering and reducing integer columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
# What the integers of a column stand for.
Rows = Ints
"""Events, each by its row in the log. A row is also a moment."""
BranchIds = Ints
KeyIds = Ints
Ranks = Ints
"""Places in the order of a key's writes."""

NONE = -1
"""No such branch, key or label."""
NEVER = 2**31 - 1
"""No such event. It compares as later than every event."""


def where(mask: Mask) -> Ints:
    return np.flatnonzero(mask)


def filled(size: int, value: int) -> Ints:
    return np.full(size, value, np.int32)


def marked(size: int, rows: Ints) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[rows] = True
    return mask


def pair(major: Ints, minor: Ints) -> Ints:
    """One sortable number for two 32-bit numbers, of which `minor` is at least -1."""
    pairs: Ints = np.left_shift(major, 32, dtype=np.int64)
    pairs += minor
    pairs += 1
    return pairs


def joined_pairs(pairs: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Several pairs of columns as one."""
    columns = zip((filled(0, 0), filled(0, 0)), *pairs, strict=True)
    one, other = (np.concatenate(each, dtype=np.int32) for each in columns)
    return one, other


def minor_of(pairs: Ints) -> Ints:
    minor = pairs.astype(np.int32)
    minor -= 1
    return minor


def running_greatest(groups: Ints, values: Ints) -> Ints:
    """The greatest value so far in each stretch of rows of one group. The groups must ascend."""
    return minor_of(np.maximum.accumulate(pair(groups, values)))


def pick(values: Ints, rows: Ints, default: int = NONE) -> Ints:
    """`values[rows]`, with `default` where a row is `NONE`, `NEVER` or otherwise out of range."""
    if not len(values):
        return np.full(len(rows), default, np.promote_types(values.dtype, np.int32))
    picked: Ints = values.take(rows, mode="clip").astype(np.promote_types(values.dtype, np.int32), copy=False)
    np.putmask(picked, rows.view(f"u{rows.itemsize}") >= len(values), default)
    return picked


def sort_order(*columns: Ints) -> Ints:
    """The stable order by these columns, most significant first.

    numpy sorts values several times faster than it finds an order, so the row number rides in the low bits.
    """
    size = len(columns[0])
    if size == 0:
        return np.zeros(0, np.int64)
    row_bits = size.bit_length()
    order: Ints | None = None
    pending = list(columns)
    while pending:
        packed, used = np.arange(size, dtype=np.int64), row_bits
        while pending:
            low = int(pending[-1].min())
            bits = (int(pending[-1].max()) - low).bit_length()
            if bits + row_bits > 63:
                pending[-1] = np.unique(pending[-1], return_inverse=True)[1]
                continue
            if bits + used > 63:
                break
            column = pending.pop()
            if not bits:
                continue
            shifted = np.subtract(column if order is None else column[order], low, dtype=np.int64)
            shifted <<= used
            packed |= shifted
            used += bits
        packed.sort()
        packed &= (1 << row_bits) - 1
        order = packed if order is None else order[packed]
    assert order is not None
    return order


def changes(*columns: Ints) -> Mask:
    """True at the first row of each stretch of equal rows."""
    first = np.zeros(len(columns[0]), np.bool_)
    first[:1] = True
    for column in columns:
        first[1:] |= column[1:] != column[:-1]
    return first


def distinct(numbers: Ints) -> Ints:
    """In order. `np.unique` builds a hash table, which takes several times the memory."""
    numbers = np.sort(numbers)
    return numbers[changes(numbers)]


def factorize(*columns: Ints) -> tuple[Ints, Ints]:
    """Number the distinct rows by first appearance. Returns each row's number and each number's first row."""
    slots, count = _slots(columns)
    first_rows = least(count, slots, np.arange(len(slots), dtype=np.int32))
    first_rows = np.sort(first_rows[first_rows != NEVER])
    numbers = np.empty(count, np.int32)
    numbers[slots.take(first_rows)] = np.arange(len(first_rows), dtype=np.int32)
    return numbers.take(slots), first_rows


def _slots(columns: tuple[Ints, ...]) -> tuple[Ints, int]:
    """A small number that only equal rows share, and a bound on those numbers."""
    size = len(columns[0])
    bounds = [(column, int(column.min()), int(column.max())) for column in columns if size]
    varying = [(column, low, high - low + 1) for column, low, high in bounds if low < high]
    if len(varying) == 1 and varying[0][2] <= 4 * size:
        column, low, span = varying[0]
        return column - low, span
    slots = np.zeros(size, np.intp)
    if varying:
        order = sort_order(*(column for column, *_ in varying))
        slots[order] = changes(*(column.take(order) for column, *_ in varying)).cumsum(dtype=np.int32)
    return slots, int(slots.max(initial=0)) + 1


def least(size: int, groups: Ints, values: Ints, default: int = NEVER) -> Ints:
    """The least value of each group."""
    result = filled(size, default)
    np.minimum.at(result, groups, values.astype(np.int32, copy=False))
    return result


def greatest(size: int, groups: Ints, values: Ints, default: int = NONE) -> Ints:
    """The greatest value of each group."""
    result = filled(size, default)
    np.maximum.at(result, groups, values.astype(np.int32, copy=False))
    return result


def dense_ranks(values: Ints) -> Ints:
    """Small numbers in the same order, which sort faster than times do."""
    if (values[1:] >= values[:-1]).all():
        return changes(values).cumsum(dtype=np.int32)
    order = values.argsort(kind="stable")
    ranks = np.empty(len(values), np.int32)
    ranks[order] = changes(values.take(order)).cumsum(dtype=np.int32)
    return ranks


def spread(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Every number of the ranges that have these starts and lengths, and which range each is from."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner], owner
