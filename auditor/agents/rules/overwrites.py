"""Writes and undos that erase another branch's kept work."""

from collections.abc import Iterator

import numpy as np

from auditor.agents.effects import latest_undone
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, NONE, Rows, filled, least, pick, where
from auditor.columns.neighbours import Timeline, sharing
from auditor.core.vocabulary import INFERRED, POSSIBLE, PROVEN, Op
from auditor.rules.rule import Hits, Rule

LOST_UPDATE = Rule(
    name="lost-update",
    severity="error",
    summary="A kept branch overwrote a kept write that it never saw.",
    why="It read the key, another branch then changed it, and its own write was made from the older value. "
    "The other branch's update is gone, though both succeeded.",
    remedy="abort-and-respawn",
    fix="Make the write conditional on the version that was read, and retry on failure. "
    "If the writes are deltas that commute, declare it with `commutes`. "
    "In a graph, have nodes return only what they change, to a reducer that merges it.",
    example="A read stock version=0; B read stock version=0; A write stock version=1; A commit; "
    "B write stock version=2; B commit",
    legal="B read stock version=0; A write stock version=1; A commit; B read stock version=1; B "
    "write stock version=2; B commit",
    needs=((Op.READ, Op.SCAN, Op.REBIND), (Op.WRITE,)),
    depth=1,
)

ROLLBACK_OVERWRITE = Rule(
    name="rollback-overwrite",
    severity="error",
    summary="Undoing a write also erased a kept branch's later write.",
    why="An undo restores the value from before its own write, whoever has written since.",
    remedy="quarantine-and-reconcile",
    fix="Undo only if the key still holds the branch's own version. Otherwise hand the key to a resolver.",
    example="A write thread version=1; B write thread version=2; B commit; A compensate thread; A rollback",
    legal="A write thread version=1; A compensate thread; A rollback; B write thread version=2; B commit",
    needs=((Op.WRITE,), (Op.COMPENSATE,)),
)


@LOST_UPDATE.detector
def lost_updates(facts: AgentFacts) -> Iterator[Hits]:
    log, versions, branch = facts.log, facts.versions, facts.branch
    kept = facts.branches.by(facts.branches.kept, versions.writes)
    are_rivals = (np.diff(log.key.take(kept)) == 0) & (np.diff(branch.take(kept)) != 0)
    are_rivals &= log.label.take(kept[1:]) == NONE
    write, lost = kept[1:][are_rivals], kept[:-1][are_rivals]

    # The branch works from its last access of the key: a read, or a write of its own after one.
    read, own = _last_accesses(facts, write)
    seen, slot, sureness = (
        pick(facts.source, read, NEVER),
        pick(facts.slot, read),
        pick(facts.bindings.certainty, read, PROVEN),
    )
    if len(facts.relied_scans):
        scan, found = facts.scans.before(write, facts.relied_scans)
        scanned = where((read == NEVER) & (scan != NEVER))
        read[scanned], seen[scanned], slot[scanned] = (
            scan[scanned],
            found[scanned],
            pick(versions.rank, found[scanned]) + 1,
        )
        sureness[scanned] = facts.scans.certainty(scan[scanned], lost[scanned])
    wrote_since = (own != NEVER) & (own > read)
    never_saw = np.where(wrote_since, pick(versions.rank, own) + 1, slot) <= versions.rank.take(lost)
    bad = where((read != NEVER) & never_saw)
    bad = bad[~facts.branches.holds(branch[write[bad]], branch[lost[bad]], write[bad])]

    write, lost, read, own, wrote_since = write[bad], lost[bad], read[bad], own[bad], wrote_since[bad]
    # If neither saw the other's write, an update is lost whichever came second.
    order = versions.order_certainty(lost, write)
    if (order == POSSIBLE).any():
        rival_read = _last_accesses(facts, lost)[0]
        is_mutual = (
            (rival_read != NEVER)
            & (pick(facts.slot, rival_read) <= versions.rank[lost])
            & (log.label[lost] == NONE)
        )
        order = np.where(
            is_mutual,
            np.minimum(order, np.maximum(pick(facts.bindings.certainty, rival_read), INFERRED)),
            order,
        )
    doubts = (
        np.where(wrote_since, PROVEN, sureness[bad]),
        order,
        versions.order_certainty(np.where(wrote_since, own, seen[bad]), lost),
    )
    yield Hits(
        story="Branch {write.branch} overwrote {write.key} without seeing the write of branch "
        "{lost.branch} just before it. "
        "Both were kept, so the update of {lost.branch} is lost.",
        evidence={
            "read": (read, "is the version that {write.branch} works from"),
            "own": (np.where(wrote_since, own, NEVER), "is its last access before the overwrite"),
            "lost": (lost, "is never seen by {write.branch}"),
            "write": (write, "erases the write of {lost.branch}"),
        },
        subject="write",
        certainty=np.maximum.reduce(doubts),
        culprit="lost",
    )


def _last_accesses(facts: AgentFacts, writes: Rows) -> tuple[Rows, Rows]:
    """Before each write: its branch's last read or rebind of the key, and its last write of it."""
    rows, is_first = facts.own_accesses
    places, is_write = np.arange(len(rows), dtype=np.int32), facts.log.op.take(rows) == Op.WRITE.value
    place = filled(facts.log.size, 0)
    place[rows] = places
    asked = place.take(writes)
    start = np.maximum.accumulate(places * is_first).take(asked)
    read, own = (
        np.maximum.accumulate(np.where(wanted, places, NONE)).take(asked - 1)
        for wanted in (~is_write, is_write)
    )
    read, own = (np.where((last >= start) & (last < asked), rows.take(last), NEVER) for last in (read, own))
    return read, own


@ROLLBACK_OVERWRITE.detector
def rollback_overwrites(facts: AgentFacts) -> Iterator[Hits]:
    undo, latest = latest_undone(facts.log, facts.undone_at)
    undo = undo[(facts.log.op[latest] == Op.WRITE) & (facts.log.label[latest] == NONE)]
    # It puts back what was there before the first of the writes that it undoes.
    writes = facts.log.rows(Op.WRITE)
    writes = writes[np.isin(facts.undone_at.take(writes), undo) & (facts.log.label.take(writes) == NONE)]
    write = least(len(undo), undo.searchsorted(facts.undone_at[writes]), writes)
    kept = facts.branches.by(facts.branches.kept, sharing(facts.log.rows(Op.WRITE), write, facts.log.key))
    by_key = Timeline(kept, facts.log.key[kept])
    erased = by_key.after_by_another(facts.log.key[write], write, facts.branch, facts.branch[write])
    bad = erased < undo
    yield Hits(
        story="Branch {undo.branch} undid its write of {undo.key} after branch {erased.branch} had written "
        "it, which erased the kept write of {erased.branch} too.",
        evidence={
            "write": (write[bad], "is the write to undo"),
            "erased": (erased[bad], "is newer, and kept"),
            "undo": (undo[bad], "puts back the value from before both"),
        },
        subject="undo",
        ordered=[("write", "erased"), ("erased", "undo")],
    )
