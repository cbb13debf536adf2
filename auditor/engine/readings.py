"""Weighs what several readings of one log find. An error needs the fault under every reading."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from auditor.core.vocabulary import POSSIBLE, PROVEN
from auditor.engine.drafts import Draft
from auditor.facts.protocol import Facts
from auditor.rules.kind import Doubt


def weigh_readings(
    facts: Facts,
    doubts: Sequence[Doubt[Any]],
    find: Callable[[Facts, set[str]], list[Draft]],
    rules: set[str],
) -> list[Draft]:
    """Takes the first doubt both ways, and under each of them the other doubts."""
    if not doubts:
        return find(facts, rules)
    doubt, drafts = doubts[0], weigh_readings(facts, doubts[1:], find, rules)
    other = doubt.other_reading(facts) if drafts or not doubt.may_clear else None
    if other is None or not (rules := _worth_asking(doubt, other, drafts, rules)):
        return drafts
    others = weigh_readings(other, doubts[1:], find, rules)
    certainty = _certainties(facts, drafts), _certainties(facts, others)

    in_doubt = []
    for draft in (each for each in drafts if each.rule.name in rules):
        elsewhere = [certainty[1][name] for name in _names(facts, draft) if name in certainty[1]]
        if doubt.adds_only and (draft.certainty == PROVEN or draft.rule.severity == "warning"):
            continue
        if min(elsewhere, default=POSSIBLE) == POSSIBLE and (draft.certainty < POSSIBLE or not elsewhere):
            in_doubt.append(draft)
    news = [draft for draft in others if not any(name in certainty[0] for name in _names(facts, draft))]
    if doubt.adds_only:
        news = [draft for draft in news if draft.rule.severity == "error" or draft.would_be_error]
    in_doubt += news
    for draft, settling in zip(in_doubt, doubt.settling([draft.evidence for draft in in_doubt]), strict=True):
        draft.certainty, draft.is_settled, draft.message = POSSIBLE, True, f"{draft.message} {settling}"
    return drafts + news


def _worth_asking(doubt: Doubt[Any], other: Facts, drafts: list[Draft], rules: set[str]) -> set[str]:
    """The rules that may answer otherwise under the other reading."""
    if doubt.may_clear is None:
        return rules
    branches = defaultdict[str, list[int]](list)
    for draft in drafts:
        branches[draft.rule.name] += draft.members or [other.branch[draft.subject]]
    return {rule for rule, own in branches.items() if doubt.may_clear(other, rule, np.array(own))}


def _names(facts: Facts, draft: Draft) -> Iterator[Hashable]:
    """Two readings find the same if their drafts have one of these in common."""
    if draft.cycle:
        return iter(draft.members)
    return iter([(draft.rule.name, int(facts.log.run[draft.subject]), draft.branch, draft.key)])


def _certainties(facts: Facts, drafts: list[Draft]) -> dict[Hashable, int]:
    found = defaultdict[Hashable, int](lambda: POSSIBLE)
    for draft in drafts:
        for name in _names(facts, draft):
            found[name] = min(found[name], draft.certainty)
    return dict(found)
