"""The runs that the start or the end of an export cuts."""

from typing import NamedTuple

import numpy as np

from auditor.columns.arrays import NEVER, Mask, greatest, marked
from auditor.core.vocabulary import Op
from auditor.facts.branches import Branches
from auditor.facts.log import Log


class Cut(NamedTuple):
    """Each is by run. What such a run seems to lack lies outside the export."""

    at_start: Mask
    """It was under way then: a branch acts that wasn't spawned."""
    at_end: Mask
    """It was under way then: a branch that acted has no outcome."""
    maybe_at_end: Mask
    """The same, in a log that doesn't show whether runs are ever finished."""


def find_cut(log: Log, branches: Branches) -> Cut:
    runs, edge = len(log.first_of_run), log.events["edge"]
    if log.excerpt is not None:
        return Cut(*(log.excerpt.cut[log.first_of_run] >> bit & 1 == 1 for bit in range(3)))
    if not edge.count():
        return Cut(*np.zeros((3, runs), np.bool_))
    acted = (branches.start != NEVER) & ~branches.external
    unspawned = marked(runs, branches.run[acted & (branches.spawned_at == NEVER)])
    # A run that ends with the outcome of its top branch is over, whatever that left open.
    last = greatest(runs, branches.run, branches.last)[branches.run]
    is_over = np.isin(log.op[last], (Op.COMMIT, Op.ROLLBACK)) & (
        branches.of_event[last] == branches.spawn_tree.root
    )
    unfinished = marked(runs, branches.run[acted & branches.open & ~is_over])
    start, end, unclear = (
        marked(runs, log.run[edge.eq_missing(each).to_numpy()]) for each in ("start", "end", "unclear-end")
    )
    return Cut(start & unspawned, end & unfinished, unclear & unfinished)
