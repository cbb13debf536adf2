"""Cuts reused branch ids into attempts (`A`, `A#2`), each a branch of its own."""

from typing import NamedTuple

import numpy as np

from auditor.columns.arrays import NONE, Ints, changes, factorize, filled, least, marked, sort_order, where
from auditor.columns.frames import codes
from auditor.core.vocabulary import Op
from auditor.facts.log import Log

_ENDS = (Op.COMMIT, Op.ROLLBACK)
_TIDIES_UP = (Op.RELEASE, Op.COMPENSATE, Op.ROLLBACK, Op.DIVERGE, Op.QUARANTINE)
_AS_PARENT, _AS_SOURCE = len(Op), len(Op) + 1


class Attempts(NamedTuple):
    branch: Ints
    """By event."""
    links: Ints
    """The events that name another branch: spawns with a parent, and merges."""
    linked: Ints
    """The branch that each of them names."""
    named_at: Ints
    """By branch: an event that holds its id."""
    named_in: Ints
    """By branch: which of `ID_FIELDS` holds it there."""
    ordinal: Ints
    """By branch: 1 for an id's first attempt."""


ID_FIELDS = ("branch", "parent", "source")


def attempt_names(ids: list[str], ordinals: Ints) -> list[str]:
    for place in where(ordinals > 1).tolist():
        ids[place] += f"#{ordinals[place]}"
    return ids


def cut_attempts(log: Log) -> Attempts:
    """Works on mentions of ids: one for each event's own branch, then one for each parent and source."""
    spawns, merges = log.rows(Op.SPAWN), log.rows(Op.MERGE)
    parents = codes(log.events["parent"].gather(spawns))
    children = spawns[parents != NONE]
    links = np.concatenate([children, merges])
    names = [
        codes(log.events["branch"]),
        parents[parents != NONE],
        codes(log.events["source"].gather(merges)),
    ]
    row = np.concatenate([np.arange(log.size, dtype=np.int32), links])
    act = np.concatenate(
        [log.op, filled(len(children), _AS_PARENT), filled(len(merges), _AS_SOURCE)], dtype=np.int8
    )
    branch, firsts = factorize(np.concatenate([log.run, log.run[links]]), np.concatenate(names))

    first_spawn = least(len(firsts), branch[spawns], spawns)
    ends = log.rows(*_ENDS)
    reused = least(len(firsts), branch[ends], ends) < first_spawn
    reused[branch[spawns[spawns > first_spawn[branch[spawns]]]]] = True
    mentions = where(reused.take(branch))
    mentions = mentions[sort_order(branch[mentions], row[mentions])]

    ids, acts = branch[mentions], act[mentions]
    external = marked(len(firsts), branch[where(log.flag("external"))])
    spawned = first_spawn[ids] < row[mentions]
    is_spawn, is_end = acts == Op.SPAWN, np.isin(acts, _ENDS)
    carries_on = is_spawn | (~np.isin(acts, (*_TIDIES_UP, _AS_SOURCE)) & ~spawned & ~external[ids])
    turns = where(carries_on | is_end)
    has_ended = marked(len(mentions), turns[np.roll(is_end[turns], 1) & ~changes(ids[turns])])
    begins = (carries_on & has_ended) | (is_spawn & spawned)

    begun = np.cumsum(begins, dtype=np.int32)
    earlier_attempts = begun - np.maximum.accumulate(np.where(changes(ids), begun, 0))
    branch[mentions] = np.where(earlier_attempts > 0, len(firsts) + begun - 1, ids)
    ordinal = np.concatenate([filled(len(firsts), 1), earlier_attempts[begins] + 1])
    firsts = np.concatenate([firsts, mentions[begins]])
    named_in = np.maximum(act[firsts] - (_AS_PARENT - 1), 0)
    return Attempts(branch[: log.size], links, branch[log.size :], row[firsts], named_in, ordinal)
