"""Branches that were given an old version, or acted on something that was made from one."""

from collections.abc import Iterator

import numpy as np

from auditor.agents.effects import landings
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Mask,
    Rows,
    dense_ranks,
    filled,
    pair,
    pick,
    running_greatest,
    where,
)
from auditor.columns.frames import codes, present
from auditor.columns.neighbours import Timeline, next_alike, previous_alike
from auditor.columns.ranges import BlockTree, Summary, earliest_by_label
from auditor.core.report import Gap
from auditor.core.vocabulary import POSSIBLE, Op
from auditor.rules.rule import Hits, Rule

REGRESSED_READ = Rule(
    name="regressed-read",
    severity="error",
    summary="A branch read a version older than one that it had already written or read.",
    why="A cache or a lagging replica took it back in time, and it worked on from the old state.",
    remedy="read-your-writes",
    fix="Drop a cached entry when its key is written, or read from a replica that has caught up.",
    example="A write port version=2; A read port version=1; A commit",
    legal="A write port version=2; A read port version=2; A commit",
    needs=((Op.READ,),),
    depth=1,
)
OUTDATED_BASIS = Rule(
    name="outdated-basis",
    severity="error",
    summary="A branch acted on a record after the key that the record was based on had changed.",
    why="An approval, export or summary holds only for the version that it was made from.",
    remedy="check-the-basis",
    fix="Keep the basis's version in the record, and compare it in the same atomic step as the action.",
    example="R read head version=1; R write approval version=1 based_on=head; R commit; "
    "C write head version=2; C commit; M read approval version=1; M call merge; M commit",
    legal="R read head version=1; R write approval version=1 based_on=head; R commit; "
    "M read approval version=1; M call merge; M commit; C write head version=2; C commit",
    needs=((Op.READ,), (Op.WRITE,)),
)


@REGRESSED_READ.detector
def regressed_reads(facts: AgentFacts) -> Iterator[Hits]:
    log, versions, (rows, is_first) = facts.log, facts.versions, facts.own_accesses
    several = ~(is_first & np.roll(is_first, -1))
    rows, is_first = rows[several], is_first[several]
    is_write = log.op.take(rows) == Op.WRITE.value
    write, number = np.where(is_write, rows, facts.source.take(rows)), versions.number(rows)
    # Versions from outside the log that share a slot stand by their numbers.
    age = pair(
        np.where(is_write, versions.rank.take(rows) + 1, facts.slot.take(rows)),
        np.where(write == NEVER, number, NONE),
    )
    if not ((age[1:] < age[:-1]) & ~is_first[1:]).any():
        return
    age, start = dense_ranks(age), np.maximum.accumulate(np.arange(len(rows)) * is_first)
    older = where(
        (age < running_greatest(start, age))
        & (log.op.take(rows) == Op.READ.value)
        & ~facts.replaced.take(rows)
    )
    until = np.where(write == NEVER, NEVER, pick(facts.visibility.until, write))

    def may_match(asking: Ints, block: Summary) -> Mask:
        return (block[0] > age[older[asking]]) & (block[1] > rows[older[asking]])

    def differs(asking: Ints, newer: Ints) -> Mask:
        read = older[asking]
        commutes = (log.label[rows[read]] != NONE) & (log.label[rows[read]] == log.label[rows[newer]])
        found: Mask = ~commutes & (
            (number[read] == NONE) | (number[newer] == NONE) | (number[read] < number[newer])
        )
        return found

    tree = BlockTree((age, until), lambda left, right: tuple(map(np.maximum, left, right)))
    newer = tree.first_match(start[older], older, may_match, differs)
    older, newer = older[newer != NEVER], newer[newer != NEVER]
    doubts = (
        facts.bindings.certainty[rows[older]],
        facts.bindings.certainty[rows[newer]],
        versions.order_certainty(write[older], write[newer]),
    )
    # A store may undo a write a little before the log says so.
    for wanted, certainty, settling in (
        (until[newer] == NEVER, np.maximum.reduce(doubts), None),
        (
            until[newer] != NEVER,
            filled(len(newer), POSSIBLE),
            "The newer version was undone later. If that came first, log it first.",
        ),
    ):
        yield Hits(
            story="Branch {read.branch} read a version of {read.key} that is older than that of its "
            "own earlier {newer.op}.",
            evidence={
                "newer": (rows[newer[wanted]], "is the newer version, which still stands"),
                "read": (rows[older[wanted]], "goes back to an older one"),
            },
            subject="read",
            certainty=certainty[wanted],
            settling=settling,
        )


@OUTDATED_BASIS.detector
def outdated_bases(facts: AgentFacts) -> Iterator[Hits | Gap]:
    log, branches, branch, versions = facts.log, facts.branches, facts.branch, facts.versions
    if not log.events["based_on"].count():
        return
    derived = log.rows(Op.WRITE)[present(log.events["based_on"].gather(log.rows(Op.WRITE)))]
    name, basis_of = codes(log.events["key"]).copy(), filled(log.size, NEVER)
    name[derived] = codes(log.events["based_on"].gather(derived))
    basis_of[derived] = previous_alike(derived, log.rows(Op.READ, Op.REBIND), branch, name)
    if unread := len(log.own(derived[basis_of[derived] == NEVER])):
        missing = "writes are based on a key that their branch never read"
        yield Gap(
            missing, "Log that read before the write", (OUTDATED_BASIS.name,), unread, inconclusive=True
        )

    wanted = branches.kept[branch[facts.reads]] & (pick(basis_of, facts.source[facts.reads], NEVER) != NEVER)
    if not wanted.any():
        return
    read = facts.reads[wanted]
    record, actor = facts.source[read], branch[read]
    basis = basis_of[record]
    effects = log.rows(Op.WRITE, Op.SEND, Op.CALL)
    # It acts on the record until it reads or writes another. Making the record anew is the cure.
    superseded = next_alike(read, np.append(facts.reads, log.rows(Op.WRITE)), branch, log.key)
    timeline = Timeline(effects, branch[effects])
    last = timeline.before(actor, superseded)
    last[last < read] = NEVER

    writer = branch[versions.writes]
    landed = np.where(
        branches.kept[writer] & (facts.undone_at[versions.writes] == NEVER),
        landings(log, branches, versions.writes),
        NEVER,
    )

    def may_match(asking: Ints, block: Summary) -> Mask:
        return np.where(block[1] == actor[asking], block[2], block[0]) < last[asking]

    starts = facts.slot[basis]
    ends = np.where(last == NEVER, starts, versions.key_starts[log.key[basis] + 1])
    tree = BlockTree((landed, writer, filled(len(landed), NEVER)), earliest_by_label)
    rank = tree.first_match(starts, ends, may_match, lambda asking, _: np.ones(len(asking), np.bool_))
    read, record, basis, actor, rank = (
        column[rank != NEVER] for column in (read, record, basis, actor, rank)
    )
    change: Rows = versions.writes[rank]
    doubts = (
        facts.bindings.certainty[read],
        facts.bindings.certainty[basis],
        versions.order_certainty(facts.source[basis], change),
    )
    effect = timeline.after(actor, np.maximum(read, landed[rank]))
    yield Hits(
        story="Branch {read.branch} read {read.key}, which branch {record.branch} had based on {basis.key}. "
        "It went on to {effect.op} {effect.key} after branch {change.branch} had changed {basis.key}.",
        evidence={
            "basis": (basis, "is the version that {record.key} holds for"),
            "record": (record, "is based on {basis.key}"),
            "change": (change, "supersedes that version"),
            "read": (read, "takes it as valid"),
            "effect": (effect, "acts on it"),
        },
        subject="read",
        certainty=np.maximum.reduce([*doubts, log.order_certainty(landed[rank], effect)]),
        culprit="change",
        taints="read",
    )
