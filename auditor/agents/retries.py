"""The reads that a branch didn't rely on: those that it made again, and those that were only a look."""

from typing import TYPE_CHECKING

import numpy as np

from auditor.columns.arrays import NEVER, NONE, Rows, changes, factorize, filled, marked, pick, where
from auditor.columns.frames import codes
from auditor.columns.neighbours import Timeline, next_alike, sharing
from auditor.core.vocabulary import Op
from auditor.facts.keys import key_kinds

if TYPE_CHECKING:
    from auditor.agents.facts import AgentFacts

_MOST_EFFECTS = 8
"""How many of the last sends and calls before a new read are asked whether the old one was stale."""


def replaced_reads(facts: "AgentFacts") -> Rows:
    """Reads and scans that a later one replaced before the branch had acted on them."""
    log, branches, branch = facts.log, facts.branches, facts.branch
    reads = log.rows(Op.READ, Op.SCAN)
    refreshes, retries = reads[log.says("refresh", reads)], _retries(facts)
    retries = retries[~log.says("refresh", retries, False)]
    if not len(refreshes) + len(retries):
        return refreshes
    reads = sharing(reads, np.append(refreshes, retries), branch)
    reader = branch[reads]
    acted_on = np.minimum(branches.next(reader, reads, Op.WRITE, Op.COMMIT), next_spawns(facts, reads))
    retry = next_alike(reads, retries, branch, log.key, log.op)
    retry[retry > branches.next(reader, reads, Op.SELECT)] = NEVER
    again = np.minimum(next_alike(reads, refreshes, branch, log.key, log.op), retry)
    reads, again = reads[again < acted_on], again[again < acted_on]
    return np.setdiff1d(reads, _acted_on_when_stale(facts, reads, again))


def next_spawns(facts: "AgentFacts", rows: Rows) -> Rows:
    """After each of these events, the first spawn of a child of its branch."""
    spawns = facts.log.rows(Op.SPAWN)
    return Timeline(spawns, facts.branches.parent[facts.branch[spawns]]).after(facts.branch[rows], rows)


def _retries(facts: "AgentFacts") -> Rows:
    """Reads whose branch had read the key before, and next writes it.

    Likewise scans, and a key under them.
    """
    log, (rows, is_first) = facts.log, facts.own_accesses
    op = log.op.take(rows)
    retries = rows[:-1][
        (op[:-1] == Op.READ.value) & ~is_first[:-1] & (op[1:] == Op.WRITE.value) & ~is_first[1:]
    ]
    if not len(log.rows(Op.SCAN)):
        found: Rows = retries
        return found
    scans = facts.scans.before(log.rows(Op.WRITE), log.rows(Op.SCAN)).scan
    return np.append(retries, np.unique(scans[scans != NEVER]))


def _acted_on_when_stale(facts: "AgentFacts", reads: Rows, moments: Rows) -> Rows:
    effects = facts.log.rows(Op.SEND, Op.CALL)
    effects = effects[~facts.log.idempotent(effects)]
    timeline, found = Timeline(effects, facts.branch[effects]), [filled(0, 0)]
    for _ in range(_MOST_EFFECTS):
        moments = timeline.before(facts.branch[reads], moments)
        between = (moments != NEVER) & (moments > reads)
        if not between.any():
            break
        reads, moments = reads[between], moments[between]
        found.append(facts.stale(reads, moments, by_any_run=True).read)
    return np.concatenate(found)


def looks(facts: "AgentFacts") -> Rows:
    """The reads of a worker that takes one record after another, each in an atomic step that it doesn't log.

    It shows by a record that it read and left, another branch then having claimed it, and one of the same
    kind that it claimed next, with no commit between. A claim is a read, and straight after it a write.
    """
    log, branches, branch = facts.log, facts.branches, facts.branch
    speculates = branches.having(log.rows(Op.SELECT, Op.MERGE)) | (branches.merged_into != NONE)
    rows, is_first = facts.own_accesses
    may_work = branches.kept & ~speculates & ~branches.external
    may_work &= np.bincount(branch.take(rows[is_first]), minlength=branches.count) > 1
    if not may_work.any():
        return rows[:0]
    is_write = log.op.take(rows) == Op.WRITE.value
    claims = where(~is_write[:-1] & is_write[1:] & ~is_first[1:])
    claim_read, claim_write = rows[claims], rows[claims + 1]
    places = where(may_work.take(branch.take(rows)))
    own, commit = rows[places], branches.next(branch[rows[places]], rows[places], Op.COMMIT)
    own_key = (is_first[places] | changes(commit)).cumsum() - 1
    left = own[~marked(len(own), own_key[is_write[places]])[own_key]]
    left = sharing(left[~log.says("pinned", left)], claim_read, branch)
    if not len(left):
        return left
    wanted = may_work[branch[claim_read]]
    wanted[wanted] = (
        branches.next(branch[claim_read[wanted]], claim_read[wanted], Op.READ, Op.WRITE)
        == claim_write[wanted]
    )
    own_claims, kind = claim_read[wanted], filled(log.size, NONE)
    both = np.append(left, own_claims)
    kind[both] = codes(key_kinds(log.events["key"].gather(both)))
    # The rival's claim is the write that the look saw, or the one that followed it.
    following = pick(facts.versions.writes, facts.slot[left], NEVER)
    following[pick(log.key, following) != log.key[left]] = NEVER
    is_claim = marked(log.size + 1, claim_write)
    lost_to = np.minimum(
        *(np.where(is_claim.take(each, mode="clip"), each, NEVER) for each in (facts.source[left], following))
    )
    work = factorize(branch[both], branches.next(branch[both], both, Op.COMMIT), kind[both])[0]
    claimed = Timeline(own_claims, work[len(left) :]).after(work[: len(left)], np.maximum(left, lost_to))
    return left[np.isin(work[: len(left)], work[: len(left)][claimed != NEVER])]
