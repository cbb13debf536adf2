"""Gives the drafts of whole scopes their ids, their root causes and the branches that they taint."""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import force_setattr
from xxhash import xxh3_64_intdigest

from auditor.columns.arrays import Ints, Mask, Rows, changes, factorize, sort_order, where
from auditor.core.report import Finding, Suspect
from auditor.core.vocabulary import CERTAINTIES
from auditor.engine.drafts import Draft
from auditor.engine.evidence import branch_label
from auditor.facts.protocol import Facts
from auditor.facts.taint import Taint


def identities(facts: Facts, drafts: list[Draft]) -> list[bytes]:
    """What an id is made from. It holds across file names, line numbers and reruns."""
    subjects = np.array([draft.subject for draft in drafts], np.int32)
    runs = zip(facts.log.text("run", subjects), facts.log.says("run_is_file", subjects).tolist(), strict=True)
    found = []
    for draft, (run, run_is_file) in zip(drafts, runs, strict=True):
        own_events = run_is_file and [
            (each.branch, each.op, each.key, each.version, each.value) for each in draft.evidence
        ]
        branches: object = draft.branch
        if draft.cycle:
            branches = sorted({name for edge in draft.cycle for name in (edge.source, edge.target)})
        found.append(msgspec.json.encode((draft.rule.name, own_events or run, branches, draft.key)))
    return found


def ids_of(identities: Iterable[bytes], runs: list[str]) -> list[str]:
    ids, uses = [], Counter[int]()
    for identity, run in zip(identities, runs, strict=True):
        # One run can have several cycles among the same branches.
        within_run = xxh3_64_intdigest(identity + run.encode())
        ids.append(blake2b(identity + b"+" * uses[within_run], digest_size=8).hexdigest())
        uses[within_run] += 1
    return ids


def unnamed(kind: str, drafts: list[Draft], runs: list[str]) -> list[Finding]:
    """With no id, cause or affected branches yet."""
    return [
        Finding(
            "",
            draft.rule.name,
            draft.severity,
            CERTAINTIES[draft.certainty],
            run,
            draft.branch,
            draft.key,
            draft.message,
            draft.remedy,
            draft.evidence,
            "",
            [],
            draft.anomaly,
            draft.cycle,
            kind,
            draft.blamed,
            draft.is_undecided,
        )
        for draft, run in zip(drafts, runs, strict=True)
    ]


class Tainted(NamedTuple):
    """By entry of taint."""

    draft: Ints
    is_first: Mask
    """Of its branch."""


def entries_of(taint: Taint, branch: Ints, discarded: Mask, places: Ints) -> tuple[Rows, Tainted]:
    """In order: the first event at which each draft taints each surviving branch."""
    branch, place = branch.take(taint.event), places.take(taint.seed)
    rows = where(changes(branch, place) & ~discarded.take(branch))
    rows = rows[factorize(branch[rows], place[rows])[1]]
    in_time = sort_order(taint.event[rows])
    return taint.event[rows[in_time]], Tainted(place[rows[in_time]], changes(branch[rows])[in_time])


class Names:
    """Of findings in the order of their subjects."""

    def __init__(self, ids: list[str], runs: list[str], leaders: list[int]) -> None:
        self._ids, self._runs, self._leaders = ids, runs, leaders
        self._affected: dict[int, list[str]] = {}

    def taint(self, runs: Sequence[str], branches: Sequence[str], tainted: Tainted) -> list[Suspect]:
        """Notes these entries, and returns the suspects among them."""
        told = list(zip(runs, branches, tainted.draft.tolist(), strict=True))
        for run, name, place in told:
            self._affected.setdefault(place, []).append(branch_label(name, run, self._runs[place]))
        firsts = compress(told, tainted.is_first.tolist())
        return [Suspect(run, name, self._ids[place]) for run, name, place in firsts]

    def given(self, places: Iterable[int], findings: list[Finding]) -> list[Finding]:
        """Completes the findings at these places, once all taint is noted."""
        for place, finding in zip(places, findings, strict=True):
            force_setattr(finding, "id", self._ids[place])
            force_setattr(finding, "cause", self._ids[self._leaders[place]])
            finding.affected.extend(self._affected.pop(place, ()))
            if finding.branch in finding.affected:
                finding.affected.remove(finding.branch)
        return findings
