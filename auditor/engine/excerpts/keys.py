"""The points at which the history of a key can be cut, so that neither side needs the other.

Events that may bear on each other form a chain: the accesses of a key, the draws of a counter, the holds of
a lock, the messages of a channel, the calls with one id. A chain with no such point is only ever taken whole.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Mask,
    Rows,
    changes,
    dense_ranks,
    factorize,
    joined_pairs,
    marked,
    running_greatest,
    sort_order,
    where,
)
from auditor.columns.frames import integers, present
from auditor.columns.ranges import cover_counts
from auditor.core.vocabulary import Op
from auditor.engine.excerpts.runs import DISCARDED, EXTERNAL, KEPT, LONG
from auditor.facts.log import Log

ACCESSES = (Op.READ, Op.REBIND, Op.WRITE, Op.SCAN)
_FAMILIES = (ACCESSES, (Op.INCREMENT,), (Op.LOCK, Op.RELEASE), (Op.SEND, Op.RECEIVE), (Op.CALL,))
_ACCESS, _COUNTER, _LOCK, _CHANNEL, _CALL = range(len(_FAMILIES))
_FAMILY = np.full(len(Op), NONE, np.int8)
for _family, _ops in enumerate(_FAMILIES):
    _FAMILY[list(_ops)] = _family
_TRAITS = {"visible": _ACCESS, "undo": _ACCESS, "delivery": _CHANNEL}

Ties = tuple[Rows, Rows]
"""Pairs: an event, and one beyond the nearest points that it needs too."""


def chain_columns(log: Log, prefixes: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events that are in a chain, and the last that declare something of each key.

    `log` takes keys that may be shared as shared. `prefixes` are the outermost that any scan has, in order.
    """
    events, keys = log.events, log.events["store", "key", "run", "shared"][log.key_rows]
    names = keys["key"].cast(pl.String)
    identity = (
        keys.select(
            pl.struct(
                pl.col("store", "key").cast(pl.String),
                pl.when(~pl.Series(log.is_shared)).then(pl.col("run").cast(pl.String)),
            ).hash()
        )
        .to_series()
        .to_numpy()
    )
    is_whole, area = log.is_shared & ~present(keys["shared"]), identity
    if len(prefixes):
        prefix = prefixes.gather(prefixes.search_sorted(names, "right").clip(1) - 1)
        is_scanned = pl.select(pl.lit(names).str.starts_with(pl.lit(prefix))).to_series().to_numpy()
        is_whole, area = is_whole | is_scanned, np.where(is_scanned, prefix.hash().to_numpy(), identity)

    def chains(rows: Rows, family: Ints) -> Ints:
        key = log.key.take(rows)
        chain: Ints = np.where(family == _ACCESS, area.take(key), identity.take(key)).view(np.int64) + family
        return chain

    rows = log.rows(*(op for ops in _FAMILIES for op in ops))
    family = _FAMILY.take(log.op.take(rows))
    rows, family = (each[(family != _CALL) | present(events["id"]).take(rows)] for each in (rows, family))
    cells = events["version", "value", "id", "commutes"][rows]
    own_id = cells["id"].hash().reinterpret(signed=True).set(cells["id"].is_null(), None)
    own = cells.select(
        row=rows,
        chain=chains(rows, family) ^ (integers(own_id) * (family == _CALL)),
        op=log.op.take(rows),
        number=pl.when(pl.Series(family == _ACCESS))
        .then("version")
        .when(pl.Series(family == _COUNTER))
        .then(pl.col("value").cast(pl.Int64, strict=False))
        .otherwise(own_id),
        label=pl.when(pl.Series(log.label.take(rows) != NONE)).then(
            pl.col("commutes").cast(pl.String).hash()
        ),
        is_whole=is_whole.take(log.key.take(rows)),
        deletes=log.absent.take(rows) & (log.op.take(rows) == Op.WRITE),
    )
    declared = []
    for trait, its_family in _TRAITS.items():
        rows = where(present(events[trait]) & (log.key != NONE)).astype(np.int32)
        declared.append(
            pl.DataFrame(
                {
                    "row": rows,
                    "chain": chains(rows, np.full(len(rows), its_family, np.int8)),
                    "key": identity.take(log.key[rows]),
                }
            )
            .unique("key", keep="last", maintain_order=True)
            .with_columns(trait=pl.lit(trait))
        )
    return own, pl.concat(declared)


class Chains(NamedTuple):
    rows: Rows
    """By chain, and then in order."""
    firsts: Ints
    points: Ints
    """Places in `rows`: where chains begin, and where they can be cut."""
    ties: Ties


class Actors(NamedTuple):
    """By event: of its branch."""

    branch: Ints
    flags: Ints
    horizon: Rows


def chains_of(columns: pl.DataFrame, declared: pl.DataFrame, actors: Callable[[Rows], Actors]) -> Chains:
    """`columns` has whole chains, with their events in order."""
    columns = columns.sort("chain", maintain_order=True)
    # Writes that all commute, and that nobody reads, don't bear on each other. Nor do releases of no lock.
    op, chain = columns["op"].to_numpy(), changes(columns["chain"].to_numpy()).cumsum(dtype=np.int32) - 1
    label = integers(columns["label"])
    matters = (op != Op.RELEASE) & ~((op == Op.WRITE) & (label != 0) & (changes(chain) | ~changes(label)))
    matters = marked(len(chain), chain[matters]).take(chain)
    columns, loose = columns.filter(matters), columns["row", "chain"].filter(~matters)

    rows, op = columns["row"].to_numpy(), columns["op"].to_numpy()
    is_first = changes(columns["chain"].to_numpy())
    chain, family = is_first.cumsum(dtype=np.int32) - 1, _FAMILY.take(op)
    number = np.where(present(columns["number"]), dense_ranks(integers(columns["number"])), NONE)
    is_whole = columns["is_whole"].to_numpy() | ((number == NONE) & (family != _LOCK))
    may_cut = ~marked(len(rows), chain[is_whole]).take(chain)

    is_point, ties = np.zeros(len(rows), np.bool_), list[Ties]()
    for families, find in (((_ACCESS, _COUNTER), _versions), ((_LOCK,), _holds), ((_CHANNEL,), _messages)):
        own = where(may_cut & np.isin(family, families))
        if len(own):
            events = _Events(
                chain[own],
                op[own],
                number[own],
                rows[own],
                columns["deletes"].to_numpy()[own],
                actors(rows[own]),
            )
            is_point[own], found = find(events)
            ties += [(rows[own[one]], rows[own[other]]) for one, other in found]
    if declared.height:
        tied = pl.concat([columns["row", "chain"].filter(is_point | is_first), loose]).join(declared, "chain")
        ties.append((tied["row"].to_numpy(), tied["row_right"].to_numpy()))
    return Chains(rows, where(is_first), where(is_point), joined_pairs(ties))


class _Events(NamedTuple):
    chain: Ints
    op: Ints
    number: Ints
    """The rank of its version, of the number drawn or of its id; or `NONE`."""
    row: Rows
    deletes: Mask
    by: Actors


def _versions(events: _Events) -> tuple[Mask, Iterator[Ties]]:
    """A point is a kept write or draw, before which all saw less and after which none did."""
    chain, number = events.chain, events.number
    makes, is_first = np.isin(events.op, (Op.WRITE, Op.INCREMENT)), changes(chain)
    is_new = is_first | (np.roll(running_greatest(chain, number), 1) < number)
    least_after = NEVER - running_greatest(-chain[::-1], NEVER - (2 * number + ~makes)[::-1])[::-1]
    is_point = makes & is_new & (np.roll(is_first, -1) | (np.roll(least_after, -1) > 2 * number))
    # A record that is made again may count from the start.
    size = chain[-1] + 1
    restarts = marked(size, chain[events.deletes]) & marked(size, chain[makes & ~is_new])
    is_point &= (events.by.flags & KEPT != 0) & ~restarts.take(chain)
    return is_point, _own_accesses(events, is_point.cumsum(dtype=np.int32))


def _own_accesses(events: _Events, stretch: Ints) -> Iterator[Ties]:
    """A long branch works from its last read and write of a key, however long ago they were."""
    places = where((events.by.flags & LONG != 0) & (events.op != Op.INCREMENT))
    places = places[sort_order(events.chain[places], events.by.branch[places])]
    turn, is_first = np.arange(len(places)), changes(events.chain[places], events.by.branch[places])
    start = np.maximum.accumulate(turn * is_first)
    for op in (Op.READ, Op.WRITE):
        last = np.roll(np.maximum.accumulate(np.where(events.op[places] == op, turn, NONE)), 1)
        later = where(~is_first & (last >= start))
        later = later[stretch[places[later]] != stretch[places[last[later]]]]
        yield places[later], places[last[later]]
    earlier = places[:-1][~is_first[1:]]
    yield earlier, places[1:][~is_first[1:]]


def _holds(events: _Events) -> tuple[Mask, Iterator[Ties]]:
    """A point is a lock that is taken when every earlier hold has surely ended."""
    chain, size, is_lock = events.chain, len(events.chain), events.op == Op.LOCK
    order = sort_order(chain, events.by.branch)
    is_last = np.roll(changes(chain[order], events.by.branch[order]), -1)
    following = np.roll(order, -1)
    is_released = ~is_last & ~is_lock[following]
    is_released &= (events.number[following] == NONE) | (events.number[following] == events.number[order])
    # With no release by anyone, a hold ends with its branch. An outside party never ends.
    alike = factorize(chain, events.number)[0]
    is_alone = ((events.number == NONE) | (np.bincount(alike)[alike] == 1))[order]
    ends_with_branch = is_last & is_alone & (events.by.flags[order] & (KEPT | DISCARDED) != 0)
    ends_with_branch &= events.by.flags[order] & EXTERNAL == 0
    until = np.empty(size, np.int32)
    until[order] = np.select(
        [is_released, ends_with_branch], [events.row[following], events.by.horizon[order]], NEVER
    )
    held_until = np.roll(running_greatest(chain, np.where(is_lock, until, NONE).clip(max=NEVER - 1)), 1)
    return is_lock & (held_until < events.row), iter(())


def _messages(events: _Events) -> tuple[Mask, Iterator[Ties]]:
    """A point is a send that was received. Each end of a message needs the other."""
    order = sort_order(events.chain, events.number)
    is_first = changes(events.chain[order], events.number[order])
    first, last = order[is_first], order[np.roll(is_first, -1)]
    sizes = np.diff(where(is_first), append=len(order))
    is_pair = (sizes == 2) & (events.op[first] != events.op[last])
    is_point = marked(len(order), np.append(first[is_pair], last[is_pair])) & (events.op == Op.SEND)
    is_point &= cover_counts(len(order), first[sizes > 2], last[sizes > 2] + 1) == 0
    first, last = first[sizes == 2], last[sizes == 2]
    return is_point, iter([(first, last), (last, first)])
