"""The other ways in which a log can be read, where it doesn't say which is right."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditor.agents.facts import AgentFacts
from auditor.agents.retries import looks
from auditor.columns.arrays import NONE, BranchIds
from auditor.core.report import Evidence
from auditor.core.vocabulary import Op
from auditor.facts.keys import key_kinds
from auditor.facts.log import Log
from auditor.rules.kind import Doubt

_ON_RELIED_READS = ("soft-read-rebinding", "pin-violation", "ungated-selection", "non-serializable")
"""The rules that ask for `relied_reads_and_rebinds` or `contested_reads`."""


def _as_shared(facts: AgentFacts) -> AgentFacts | None:
    log = facts.log
    if (
        not log.joins_runs
        or not (
            log.events["shared"].is_null()
            & log.events["scope"].is_not_null()
            & log.events["key"].is_not_null()
        ).any()
    ):
        return None
    return replace(facts, log=Log(log.events, log.by_clock, log.config, True, log.excerpt))


def _as_buffered(facts: AgentFacts) -> AgentFacts | None:
    log, is_known = facts.log, facts.visibility.is_known
    accesses = log.rows(Op.READ, Op.REBIND, Op.WRITE)
    unversioned = accesses[facts.versions.code.take(accesses) == NONE]
    scanned = facts.scans.members.write if len(log.rows(Op.SCAN)) else unversioned[:0]
    if is_known[log.key[np.append(unversioned, scanned)]].all():
        return None
    other = replace(facts, buffered=True)
    is_same = np.array_equal(other.versions.writes, facts.versions.writes) and np.array_equal(
        other.slot, facts.slot
    )
    return None if is_same and is_known[log.key[scanned]].all() else other


def _as_stepwise(facts: AgentFacts) -> AgentFacts | None:
    return facts.supposing(looks=found) if len(found := looks(facts)) else None


def _may_rest_on_looks(facts: AgentFacts, rule: str, branches: BranchIds) -> bool:
    return rule in _ON_RELIED_READS and bool(np.isin(branches, facts.branch[facts.looks]).any())


def _declare(setting: str) -> Callable[[Sequence[Sequence[Evidence]]], list[str]]:
    def lines(findings: Sequence[Sequence[Evidence]]) -> list[str]:
        names = sorted({event.key for events in findings for event in events if event.key is not None})
        kind = dict(zip(names, key_kinds(pl.Series(names, dtype=pl.String)), strict=True))
        kinds = ({kind[event.key] for event in events if event.key is not None} for events in findings)
        return [
            setting.format(json.dumps(each.pop() if len(each) == 1 else "*", ensure_ascii=False))
            for each in kinds
        ]

    return lines


DOUBTS = (
    Doubt(
        _as_shared,
        _declare(
            "That depends on whether runs share these keys. Declare it: [keys.{}] shared = true, or false."
        ),
        adds_only=True,
    ),
    Doubt(
        _as_buffered,
        _declare(
            "That depends on whether others see a write before it lands. "
            'Declare it: [keys.{}] visible = "at-once", or "on-commit".'
        ),
    ),
    Doubt(
        _as_stepwise,
        lambda findings: (
            [
                "This looks like a worker that claims one record after another, and only looked at those "
                "that it left. If each claim is atomic, log a `commit` after each step."
            ]
            * len(findings)
        ),
        may_clear=_may_rest_on_looks,
    ),
)


def settling(evidence: Sequence[Evidence]) -> str:
    """What would settle a finding that rests on a doubtful order, or on a read with no sure source."""
    if any(
        event.op in ("read", "write", "delete", "rebind") and not isinstance(event.version, int)
        for event in evidence
    ):
        return (
            "The log leaves open what was read, or in which order. Log a numbered `version` on "
            "each read and write."
        )
    return "The clocks leave the order of these events open. Log a `seq` that all processes share."
