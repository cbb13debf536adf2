"""May this branch be reconciled? Only if the rules would find none of its reads stale, and its work sound."""

import numpy as np

from auditor.advice.answers import Reason, Reconciliation
from auditor.advice.run_prefix import RunPrefix, hits_of
from auditor.agents.facts import AgentFacts
from auditor.agents.rules.locks import lost_leases
from auditor.agents.rules.old_versions import outdated_bases, regressed_reads
from auditor.agents.rules.overwrites import lost_updates
from auditor.agents.rules.stale_reads import pin_violations, soft_rebindings
from auditor.columns.arrays import NEVER, NONE, Ints, filled
from auditor.columns.neighbours import Timeline
from auditor.core.vocabulary import Op

# Each detector, the role that is the branch's own, and the reason.
_OTHER_FAULTS = (
    (lost_updates, "write", "Its write of {write.key} erases that of {lost.branch}, which it never saw."),
    (
        lost_leases,
        "lock",
        "It went on to {effect.op} {effect.key} after its hold of {lock.key} had been ended.",
    ),
    (regressed_reads, "read", "It read a version of {read.key} that is older than one that it had before."),
    (outdated_bases, "read", "It acted on {read.key} after {change.key}, the basis of that, had changed."),
)


def may_reconcile(prefix: RunPrefix, branch: int, into: int = NONE) -> Reconciliation:
    """`into` is the branch that would merge it: its parent by default."""
    branches = prefix.branches
    reads = np.append(prefix.facts.reads, prefix.facts.relied_scans)
    is_own = prefix.branch[reads] == branch
    reads, others = reads[is_own], reads[~is_own]
    reader = filled(len(reads), branch)
    settled = np.minimum(branches.next(reader, reads, Op.COMMIT), branches.merged_after(reader, reads))
    run = prefix.if_kept(branch, _future_home(prefix, branch, into), unjudged=others)

    # The rules judge a soft read at its `select`. Until it is committed or merged, it can still go stale.
    pending = reads[settled == NEVER]
    stale = run.stale(pending, filled(len(pending), prefix.now))
    found = [{"read": stale.read, "write": stale.write}, *hits_of(run, soft_rebindings, pin_violations)]
    found = [
        {role: rows[prefix.branch[hits["read"]] == branch] for role, rows in hits.items()} for hits in found
    ]
    overtaken = {role: _column(found, role, rebinds=False) for role in ("read", "write")}
    rebound = {role: _column(found, role, rebinds=True) for role in ("read", "rebind")}
    reasons = [
        *prefix.reasons(
            "Its read of {read.key} is stale: {write.branch} wrote a newer version.", **overtaken
        ),
        *prefix.reasons("Its read of {read.key} was re-bound to another version.", **rebound),
        *_other_faults(prefix, run, branch),
    ]
    if not reasons:
        verdict = "None of its reads is stale." if len(reads) else "It has read nothing."
        return Reconciliation("reconcile", [Reason(verdict), *_cautions(prefix, branch)])
    escapes = _escapes(prefix, branch, np.concatenate([overtaken["read"], rebound["read"]]))
    return Reconciliation("abort-and-fail-closed" if escapes else "abort-and-respawn", escapes + reasons)


def _other_faults(prefix: RunPrefix, run: AgentFacts, branch: int) -> list[Reason]:
    """What else would be found against the branch once it is kept."""
    reasons = []
    for detector, own, story in _OTHER_FAULTS:
        for hits in hits_of(run, detector):
            roles = [role for role in hits if f"{{{role}." in story or role == own]
            reasons += prefix.reasons(
                story, **{role: hits[role][prefix.branch[hits[own]] == branch] for role in roles}
            )
    return reasons


def _future_home(prefix: RunPrefix, branch: int, into: int) -> int:
    """Even a branch that has committed may yet be merged. `NONE` if it can't be."""
    branches = prefix.branches
    if into == NONE:
        into = int(branches.parent[branch])
    if into == NONE or branches.merged_into[branch] != NONE or branches.merge_tree.root[into] == branch:
        return NONE
    return into


def _column(found: list[dict[str, Ints]], role: str, rebinds: bool) -> Ints:
    return np.concatenate([hits[role] for hits in found if ("rebind" in hits) == rebinds])


def _escapes(prefix: RunPrefix, branch: int, stale: Ints) -> list[Reason]:
    soft = stale[~prefix.log.says("pinned", stale)]
    effects = prefix.facts.irrevocable(prefix.log.rows(Op.SEND, Op.CALL))
    effect = Timeline(effects, prefix.branch[effects]).after(filled(len(soft), branch), soft)
    return prefix.reasons(
        "After its soft read of {read.key} it made a {effect.op} to {effect.key}, "
        "which is neither idempotent nor undone.",
        read=soft[effect != NEVER],
        effect=effect[effect != NEVER],
    )


def _cautions(prefix: RunPrefix, branch: int) -> list[Reason]:
    if prefix.branches.discarded[branch]:
        return [Reason("But it is already discarded.")]
    seen, effect = prefix.facts.observations, prefix.facts.observed
    of_losers = (prefix.branch[seen] == branch) & prefix.branches.discarded[prefix.branch[effect]]
    return prefix.reasons(
        "But it saw {seen.key} from {effect.branch}, which is discarded: its work may rest on that.",
        effect=effect[of_losers],
        seen=seen[of_losers],
    )
