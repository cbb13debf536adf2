"""Shared counters that skip or repeat numbers."""

from collections.abc import Iterator

from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, changes, where
from auditor.core.vocabulary import Op
from auditor.rules.rule import Hits, Rule

COUNTER_GAP = Rule(
    name="counter-gap",
    severity="error",
    summary="A discarded branch took a number that nobody uses, and a kept branch took a higher one.",
    why="Whatever expects an unbroken sequence, such as invoice numbers or log offsets, now waits for a "
    "record that will never come.",
    remedy="compensate",
    fix="Draw numbers only after selection, or void a loser's numbers with `compensate`. "
    "If gaps are fine, set `gaps = true` for the key.",
    example="A increment invoice value=1; B increment invoice value=2; A rollback; B commit",
    legal="A increment invoice value=1; B increment invoice value=2; A compensate invoice; A "
    "rollback; B commit",
    needs=((Op.INCREMENT,), (Op.ROLLBACK, Op.DIVERGE)),
)

COUNTER_DUPLICATE = Rule(
    name="counter-duplicate",
    severity="error",
    summary="Kept branches drew one number twice.",
    why="Two records share what should be a unique number. Most often a rollback wound the counter back past "
    "a number that was in use.",
    remedy="serialize",
    fix="Draw numbers atomically, and never wind a shared counter back: void the loser's number.",
    example="A increment invoice value=1; B increment invoice value=1; A commit; B commit",
    legal="A increment invoice value=1; A rollback; B increment invoice value=1; B commit",
    needs=((Op.INCREMENT,),),
)

UNEXPLAINED_GAP = Rule(
    name="unexplained-gap",
    severity="warning",
    summary="A number between a counter's lowest and highest was drawn by no event.",
    why="No rollback explains the gap, so records are missing from the log, or something outside the run "
    "uses the counter.",
    remedy="export-complete-logs",
    fix="Export the logs of every party that uses the counter. "
    "If gaps are fine, set `gaps = true` for the key.",
    example="A increment invoice value=1; A increment invoice value=3; A commit",
    legal="A increment invoice value=1; A increment invoice value=2; A commit",
    needs=((Op.INCREMENT,),),
)


@COUNTER_GAP.detector
def counter_gaps(facts: AgentFacts) -> Iterator[Hits]:
    draws = facts.draws
    passed = (draws.passed_by != NEVER) & ~facts.cut.at_end[facts.log.run[draws.row[draws.burnt]]]
    draw = draws.row[draws.burnt[passed]]
    yield Hits(
        story="Branch {draw.branch} drew a number from {draw.key} and was discarded without voiding it. "
        "Branch {higher.branch} kept a higher one, so the sequence has a hole.",
        evidence={
            "draw": (draw, "takes a number that no record will carry"),
            "higher": (draws.passed_by[passed], "takes a higher number, and is kept"),
            "discard": (facts.branches.discarded_at[facts.branch[draw]], "discards {draw.branch}"),
        },
        subject="draw",
    )


@COUNTER_DUPLICATE.detector
def counter_duplicates(facts: AgentFacts) -> Iterator[Hits]:
    kept = facts.branches.kept[facts.branch[facts.draws.row]]
    draw, number = facts.draws.row[kept], facts.draws.number[kept]
    again = where(~changes(facts.log.key[draw], number))
    yield Hits(
        story="Branch {again.branch} drew a number from {again.key} that branch {first.branch} "
        "had already drawn. "
        "Both draws were kept.",
        evidence={"first": (draw[again - 1], "takes the number"), "again": (draw[again], "takes it again")},
        subject="again",
    )


@UNEXPLAINED_GAP.detector
def unexplained_gaps(facts: AgentFacts) -> Iterator[Hits]:
    draw, number = facts.draws.row, facts.draws.number
    counter = facts.log.key[draw]
    skips = (counter[1:] == counter[:-1]) & (number[1:] != number[:-1]) & (number[1:] - 1 != number[:-1])
    below = where(skips & ~facts.log.traits.may_have_gaps[counter[1:]])
    yield Hits(
        story="The numbers drawn from {below.key} skip some that no event drew, so records are missing.",
        evidence={
            "below": (draw[below], "is the last number before the gap"),
            "above": (draw[below + 1], "is the first number after it"),
        },
        subject="below",
        has_branch=False,
    )
