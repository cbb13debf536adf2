"""May this branch be rolled back? Only if the rules would then find nothing that compensation can't mend."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditor.advice.answers import Reason, Rollback
from auditor.advice.run_prefix import RunPrefix, hits_of
from auditor.agents.facts import AgentFacts
from auditor.agents.rules.barrier import piecemeal_beside
from auditor.agents.rules.phantoms import inspected_losers, phantom_commits
from auditor.columns.arrays import NEVER, NONE, Ints, Mask, where
from auditor.config.patterns import pattern_regex
from auditor.core.vocabulary import EFFECTS, Op
from auditor.engine.evidence import evidence


def may_roll_back(prefix: RunPrefix, branch: int, can_undo: Sequence[str] = ()) -> Rollback:
    """`can_undo` holds patterns of the keys on which the caller can compensate any effect."""
    if _is_scratch(prefix, branch):
        return Rollback(
            "rollback", [Reason("Its home has committed its work, so a rollback only cleans up.")]
        )
    run = prefix.if_rolled_back(branch)
    # The branches that it spawned or merged go down with it, unless they have a fate of their own.
    doomed = run.branches.discarded_at == run.branches.discarded_at[branch]
    effects = prefix.branches.by(doomed, prefix.log.rows(*EFFECTS))
    effects = effects[prefix.facts.undone_at[effects] == NEVER]
    escapes = np.isin(prefix.log.op[effects], (Op.SEND, Op.CALL)) | prefix.log.says(
        "compensable", effects, False
    )
    harmless = escapes & prefix.log.idempotent(effects)
    stuck = effects[escapes & ~harmless & ~_matches(prefix, effects, can_undo)]

    reasons = [
        *_witnesses(prefix, run, doomed),
        *prefix.reasons(
            "The {effect.op} to {effect.key} by {effect.branch} can't be rolled back, and isn't idempotent.",
            effect=stuck,
        ),
        *_piecemeal_siblings(prefix, run, doomed),
    ]
    if reasons:
        return Rollback("quarantine-and-reconcile", reasons)
    to_undo = effects[~harmless]
    if prefix.branches.rolled_back_at[branch] != NEVER:
        is_explicit = prefix.log.traits.explicit_undo[prefix.log.key[effects]]
        to_undo = effects[~harmless & (escapes | (prefix.log.op[effects] != Op.WRITE) | is_explicit)]
    safe = Reason("No surviving branch saw its effects, and each is idempotent or can be undone.")
    return Rollback("rollback", [safe], evidence(prefix.facts, to_undo[::-1]))


def _is_scratch(prefix: RunPrefix, branch: int) -> bool:
    branches, row = prefix.branches, np.array([branch])
    if branches.merged_into[branch] == NONE or branches.rolled_back_at[branch] != NEVER:
        return False
    return bool(branches.next(branches.merged_into[row], branches.merged_at[row], Op.COMMIT)[0] != NEVER)


def _matches(prefix: RunPrefix, effects: Ints, patterns: Sequence[str]) -> Mask:
    if not patterns:
        return np.zeros(len(effects), np.bool_)
    keys = prefix.log.events["key"].gather(effects).cast(pl.String)
    return keys.str.contains("|".join(map(pattern_regex, patterns))).to_numpy()


def _witnesses(prefix: RunPrefix, run: AgentFacts, doomed: Mask) -> list[Reason]:
    reasons = []
    for hits in hits_of(run, phantom_commits, inspected_losers):
        if "merge" in hits:
            merges = np.intersect1d(hits["merge"], prefix.branches.merged_at[doomed])
            reasons += prefix.reasons("{merge.branch} has merged its work, and lives on.", merge=merges)
        else:
            own = doomed[prefix.branch[hits["effect"]]]
            reasons += prefix.reasons(
                "{seen.branch} saw the {effect.op} to {effect.key} by {effect.branch}, and lives on.",
                effect=hits["effect"][own],
                seen=hits["seen"][own],
            )
    return reasons


def _piecemeal_siblings(prefix: RunPrefix, run: AgentFacts, doomed: Mask) -> list[Reason]:
    """The rule names one rival for each winner, so it is asked with only those that go down now."""
    loser = where(run.branches.has_effects & doomed)
    (hits,) = piecemeal_beside(run, loser)
    story = "{commit.branch} has committed in pieces beside {rival.branch}."
    return prefix.reasons(story, **{role: hits.evidence[role][0] for role in ("rival", "commit", "again")})
