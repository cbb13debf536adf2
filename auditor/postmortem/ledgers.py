"""Explains a branch by its read-version ledger."""

import numpy as np
from msgspec.structs import replace

from auditor.columns.arrays import NEVER, NONE, BranchIds, Rows
from auditor.core.vocabulary import Op
from auditor.engine.kinds import kind_of
from auditor.facts.protocol import Facts
from auditor.postmortem.annotations import annotated, fates, listed, places, verb
from auditor.postmortem.explanation import Explanation, Section, left_out
from auditor.postmortem.lookup import Run


def explain_branch(run: Run, branch: int, key: str | None, limit: int) -> Explanation:
    """`key` narrows the ledger to that key's events."""
    facts, kind = run.facts, kind_of(run.facts)

    def on_key(rows: Rows) -> Rows:
        return rows if key is None else rows[facts.log.events["key"].gather(rows).eq_missing(key).to_numpy()]

    rows = on_key(run.rows[facts.branch[run.rows] == branch])
    is_read = np.isin(facts.log.op[rows], (Op.READ, Op.REBIND, Op.SCAN))
    reads, others = rows[is_read], rows[~is_read]
    ledger = annotated(facts, reads[:limit])
    if kind.read_notes:
        verdicts = kind.read_notes(facts, reads[:limit])
        ledger = [
            replace(read, note=f"{read.note}; {text}") for read, text in zip(ledger, verdicts, strict=True)
        ]
    witnesses = np.unique(facts.observations[np.isin(facts.observed, rows)])
    sections = [
        Section("", [standings(facts, np.array([branch]))[0] + "."]),
        Section("What it read", [] if ledger else ["Nothing."], ledger),
        *left_out(len(reads), limit, "read"),
        *listed("What else it did", facts, others, limit),
        *listed("Who saw its work", facts, witnesses, limit),
    ]
    (name,) = facts.branches.names(np.array([branch]))
    return Explanation(f"{kind.words.branch} {name} in {kind.words.run} {run.name}", sections, verb(facts))


def standings(facts: Facts, chosen: BranchIds) -> list[str]:
    """Each branch's fate and lineage, such as `A is kept, spawned by root, merged into root`."""
    branches = facts.branches

    def mention(words: str, targets: BranchIds) -> list[str]:
        names = iter(branches.names(targets[targets != NONE]))
        return [f", {words} {next(names)}" if target != NONE else "" for target in targets]

    discards = branches.discarded_at[chosen]
    discarded_at = iter(places(facts, discards[discards != NEVER]))
    return [
        f"{name}{fate and ' is '}{fate}{place}{parent}{home}"
        for name, fate, place, parent, home in zip(
            branches.names(chosen),
            fates(facts, chosen),
            ["" if discard == NEVER else f" at {next(discarded_at)}" for discard in discards],
            mention("spawned by", branches.parent[chosen]),
            mention("merged into", branches.merged_into[chosen]),
            strict=True,
        )
    ]
