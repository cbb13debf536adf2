"""What the facts say of events and branches, in words: whom a read saw, what undid an effect, each fate."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import force_setattr

from auditor.columns.arrays import NEVER, NONE, BranchIds, Ints, Rows, pick
from auditor.columns.frames import present
from auditor.core.report import Evidence
from auditor.core.vocabulary import PROVEN, Op
from auditor.core.wording import count
from auditor.engine.evidence import branch_label, evidence
from auditor.engine.kinds import kind_of
from auditor.facts.causes import causes
from auditor.facts.protocol import Facts
from auditor.postmortem.explanation import Section, left_out


def annotated(facts: Facts, rows: Rows) -> list[Evidence]:
    seen, relative = causes(facts, rows)
    other = np.where(seen == NEVER, relative, pick(facts.branch, seen))
    named = other != NONE
    unkept = ~facts.branches.kept[other[named]]
    labels = iter(
        f"{name} ({fate})" if shown and fate else name
        for name, fate, shown in zip(
            names_in(facts, other[named], facts.log.run[rows[named]]),
            fates(facts, other[named]),
            unkept.tolist(),
            strict=True,
        )
    )
    undone_at = facts.undone_at[rows]
    undoings = iter(places(facts, undone_at[undone_at != NEVER]))
    scans = rows[facts.log.op[rows] == Op.SCAN]
    scanned = iter(np.diff(facts.observations.searchsorted([scans, scans + 1]), axis=0)[0].tolist())
    events, inferred = evidence(facts, rows), facts.source_certainty[rows] != PROVEN
    columns = (facts.log.op[rows], named, inferred, undone_at != NEVER)
    for event, op, has_other, doubtful, undone, beyond in zip(
        events, *(each.tolist() for each in columns), outside(facts, rows), strict=True
    ):
        label = next(labels) if has_other else None
        if undone:
            note = f"undone at {next(undoings)}"
        elif op == Op.SCAN:
            note = f"sees {count(next(scanned), 'write')} by others"
        else:
            note = _remark(op, label, doubtful, beyond)
        force_setattr(event, "note", note)
    return events


def listed(heading: str, facts: Facts, rows: Rows, limit: int) -> list[Section]:
    """The first of these events under a heading; nothing if there are none."""
    if not len(rows):
        return []
    return [Section(heading, events=annotated(facts, rows[:limit])), *left_out(len(rows), limit, "event")]


def names_in(facts: Facts, branches: BranchIds, runs: Ints | int) -> list[str]:
    """Names as seen from these runs. A branch's name is its own only within its run."""
    own = facts.log.text("run", facts.log.first_of_run[facts.branches.run[branches]])
    viewpoints = facts.log.text("run", facts.log.first_of_run[np.broadcast_to(runs, len(branches))])
    return list(map(branch_label, facts.branches.names(branches), own, viewpoints))


def fates(facts: Facts, branches: BranchIds) -> list[str]:
    """In the words of the kind of log. Agents on a working tree have none: what they do is final at once."""
    kind, external = kind_of(facts), facts.branches.external & ~facts.branches.discarded
    if kind.name == "worktrees":
        return [""] * len(branches)
    words = {"kept": kind.words.kept, "discarded": kind.words.discarded, "open": kind.words.open}
    return ["external" if external[each] else words[facts.branches.fate(each)] for each in branches.tolist()]


def verb(facts: Facts) -> Callable[[Evidence], str]:
    """Gives an event's op as the users of its log say it."""
    semantics = facts.log.events["semantics"][0]
    write = "append" if semantics == "list-append" else kind_of(facts).words.write

    def of(event: Evidence) -> str:
        if event.op != "write":
            return event.op
        return "checkpoint" if semantics == "checkpoints" and (event.key or "").endswith("(head)") else write

    return of


def outside(facts: Facts, rows: Rows) -> list[str]:
    """For each event, where a version would come from that no event wrote."""
    alone, shares = f"outside the {kind_of(facts).words.run}", present(facts.log.events["scope"].gather(rows))
    return ["outside the log" if each else alone for each in shares.tolist()]


def places(facts: Facts, rows: Rows) -> list[str]:
    """`file:line` of each event."""
    return [f"{file}:{line}" for file, line in facts.log.events.select("file", "line")[rows].rows()]


def _remark(op: int, other: str | None, inferred: bool, beyond: str) -> str:
    if op in (Op.READ, Op.REBIND):
        return f"from {other or beyond}{', inferred' if inferred else ''}"
    if op == Op.RECEIVE:
        return f"from {other}" if other else "matches no send"
    if other is None:
        return ""
    return {Op.SPAWN.value: "by", Op.MERGE.value: "takes in"}.get(op, "from") + f" {other}"
