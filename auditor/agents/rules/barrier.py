"""Breaches of the causal barrier: a winner commits once, after its rivals' fates are known."""

from collections.abc import Iterator

import numpy as np

from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, NONE, Ints, Mask, marked, pick, where
from auditor.columns.neighbours import Timeline, next_alike
from auditor.columns.ranges import Spans
from auditor.core.vocabulary import EFFECTS, Op
from auditor.rules.rule import Hits, Rule

PIECEMEAL_COMMIT = Rule(
    name="piecemeal-commit",
    severity="error",
    summary="A winner committed in pieces while a rival with effects was still to be discarded.",
    why="With no single commit point, there is no state to which the rival can safely be rolled back.",
    remedy="commit-atomically",
    fix="Commit the winner once, after its rivals have been discarded.",
    example="A spawn root; B spawn root; A write a version=1; B write x version=1; B commit; "
    "B write y version=1; B commit; A rollback",
    legal="A spawn root; B spawn root; A write a version=1; A rollback; B write x version=1; B write "
    "y version=1; B commit",
    needs=((Op.COMMIT,), EFFECTS, (Op.ROLLBACK, Op.DIVERGE)),
)

LATE_DIVERGENCE = Rule(
    name="late-divergence",
    severity="warning",
    summary="A loser's divergence was detected only after a sibling had committed.",
    why="The winner committed while the loser's effects were still in place and thought to be good.",
    remedy="verify-before-commit",
    fix="Run every sibling's verifier before any of them commits.",
    example="A spawn root; B spawn root; A write a version=1; B commit; A diverge; A rollback",
    legal="A spawn root; B spawn root; A write a version=1; A diverge; A rollback; B commit",
    needs=((Op.COMMIT,), EFFECTS, (Op.DIVERGE,)),
)

MISSED_FAIL_CLOSED = Rule(
    name="missed-fail-closed",
    severity="error",
    summary="A winner was chosen although a rival had acted irreversibly on a stale read.",
    why="The rival's effect is out in the world and rests on an old version. "
    "Choosing another winner hides that from whoever must repair it.",
    remedy="abort-and-fail-closed",
    fix="Choose no winner: stop the speculation and hand it to a resolver.",
    example="A spawn root; B spawn root; A read price version=0; A call email; C write price version=1; "
    "C commit; A rollback; B select",
    legal="A spawn root; B spawn root; A read price version=0; A call email; C write price "
    "version=1; C commit; A rollback; B rollback",
    needs=((Op.READ,), (Op.WRITE,), (Op.SEND, Op.CALL), (Op.SELECT,)),
)

UNFINISHED_BRANCH = Rule(
    name="unfinished-branch",
    severity="warning",
    summary="A branch has effects but no outcome, so the audit of its run is partial.",
    why="Whether its effects should stand is unknown. Either the log ends early, or the branch "
    "was never settled.",
    remedy="export-complete-logs",
    fix="Export the log after the run has ended, and log a `commit`, `merge` or `rollback` for every branch.",
    example="A write draft version=1; B write plan version=1; B commit",
    legal="A write draft version=1; B write plan version=1; A rollback; B commit",
    needs=(EFFECTS,),
)


def piecemeal(facts: AgentFacts) -> tuple[Ints, Ints]:
    """The first commits of kept branches that went on to write or commit again, and those later events."""
    branches = facts.branches
    winner = where(branches.kept & (branches.committed_at < branches.last))
    commit = branches.committed_at[winner]
    among = facts.branches.by(marked(branches.count, winner), facts.log.rows(Op.WRITE, Op.COMMIT))
    again = next_alike(commit, among, facts.branch)
    return commit[again != NEVER], again[again != NEVER]


@PIECEMEAL_COMMIT.detector
def piecemeal_commits(facts: AgentFacts) -> Iterator[Hits]:
    return piecemeal_beside(facts, where(facts.branches.discarded & facts.branches.has_effects))


def piecemeal_beside(facts: AgentFacts, loser: Ints) -> Iterator[Hits]:
    branches = facts.branches
    commit, again = piecemeal(facts)
    winner = facts.branch[commit]
    start, discard = branches.start[loser], branches.discarded_at[loser]
    rival = Spans(branches.family[loser], start, discard, branches.family[winner], commit).latest(start)
    # Branches whose spawns lie before the export only seem to be siblings.
    bad = (rival != NEVER) & ~(facts.cut.at_start[branches.run] & (branches.spawned_at == NEVER))[winner]
    yield Hits(
        story="Branch {commit.branch} committed and then went on to {again.op}, while its sibling "
        "{rival.branch} had effects and was yet to be discarded.",
        evidence={
            "rival": (rival[bad], "starts a rival"),
            "commit": (commit[bad], "commits only a part"),
            "again": (again[bad], "adds to it"),
            "discard": (branches.discarded_at[facts.branch[rival[bad]]], "discards {rival.branch}"),
        },
        subject="commit",
        has_key=False,
        ordered=[("rival", "commit"), ("commit", "discard")],
    )


@LATE_DIVERGENCE.detector
def late_divergences(facts: AgentFacts) -> Iterator[Hits]:
    branches = facts.branches
    loser = where(branches.discarded & branches.has_effects & (branches.diverged_at != NEVER))
    commits = facts.branches.by(branches.kept, facts.log.rows(Op.COMMIT))
    by_family = Timeline(commits, branches.family[facts.branch[commits]])
    commit = by_family.after(branches.family[loser], branches.start[loser])
    bad = commit < branches.diverged_at[loser]
    yield Hits(
        story="Branch {commit.branch} committed before its sibling {diverge.branch}, which has effects, was "
        "found to have diverged.",
        evidence={
            "start": (branches.start[loser[bad]], "starts the loser"),
            "commit": (commit[bad], "doesn't wait for the verdict on {diverge.branch}"),
            "diverge": (branches.diverged_at[loser[bad]], "comes too late"),
        },
        subject="diverge",
        has_key=False,
        ordered=[("start", "commit"), ("commit", "diverge")],
    )


@MISSED_FAIL_CLOSED.detector
def missed_fail_closeds(facts: AgentFacts) -> Iterator[Hits]:
    branches = facts.branches
    losers = branches.discarded & ~branches.quarantined
    effects = facts.irrevocable(facts.branches.by(losers, facts.log.rows(Op.SEND, Op.CALL)))
    if not len(effects):
        return
    read = facts.branches.by(branches.having(effects), facts.reads)
    read = read[~facts.log.says("pinned", read)]
    loser = facts.branch[read]
    effect = Timeline(effects, facts.branch[effects]).after(loser, read)
    select, rivalled = selections_after(facts, loser, effect)
    stale = facts.stale(read[rivalled], select[rivalled])
    yield Hits(
        story="Branch {read.branch} read {read.key} and then made a {effect.op} to {effect.key} "
        "that can't be undone. "
        "The read was stale when branch {select.branch} was selected, so no winner should have been chosen.",
        evidence={
            "read": (stale.read, "is the version that {read.branch} works from"),
            "effect": (effect[read.searchsorted(stale.read)], "acts on it irreversibly"),
            "write": (stale.write, "supersedes that version"),
            "select": (stale.moment, "carries on as if nothing had escaped"),
        },
        subject="read",
        certainty=stale.certainty,
        ordered=[("effect", "select")],
    )


def selections_after(facts: AgentFacts, loser: Ints, effect: Ints) -> tuple[Ints, Mask]:
    """The first selection of a sibling after each loser's effect, and whether that one was its rival."""
    branches, selects = facts.branches, facts.log.rows(Op.SELECT)
    by_family = Timeline(selects, branches.family[facts.branch[selects]])
    select = by_family.after_by_another(branches.family[loser], effect, facts.branch, loser)
    winner = pick(facts.branch, select)
    was_rival = branches.kept[winner] & (branches.start[winner] < branches.discarded_at[loser])
    return select, (winner != NONE) & was_rival


@UNFINISHED_BRANCH.detector
def unfinished_branches(facts: AgentFacts) -> Iterator[Hits]:
    branches = facts.branches
    unfinished = where(branches.open & branches.has_effects & ~facts.cut.at_end[branches.run])
    effect = branches.first(facts.branches.by(branches.open, facts.log.rows(*EFFECTS)))[unfinished]
    last = branches.last[unfinished]
    yield Hits(
        story="Branch {effect.branch} has effects, but the log doesn't say whether it was kept or discarded.",
        evidence={
            "effect": (effect, "is its first effect"),
            "last": (np.where(last == effect, NEVER, last), "is its last event"),
        },
        subject="effect",
        has_key=False,
    )
