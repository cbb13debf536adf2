"""Runs the rules on the facts of a part, and makes findings of what they find."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from auditor.columns.arrays import NEVER, where
from auditor.config.memory import FIXED_BYTES, RoomForFindings, memory_limit
from auditor.core.report import Finding, Gap, Levels, Suspect
from auditor.engine.causes import parties_of, rank_of, root_causes
from auditor.engine.cycle_stories import tell_witnesses
from auditor.engine.drafts import Draft
from auditor.engine.hit_stories import tell_hits
from auditor.engine.kinds import kind_of
from auditor.engine.naming import Names, entries_of, identities, ids_of, unnamed
from auditor.engine.readings import weigh_readings
from auditor.events.store import PART_EVENTS
from auditor.facts.protocol import Facts
from auditor.facts.taint import spread_taint
from auditor.rules.rule import Conflicts, Detector, Hits, Rule, Verdicts, Witness
from auditor.sources.workers import cores, map_on_threads

_THREAD_BYTES = 250
"""Of the memory limit, for each event and thread."""


@dataclass
class Found:
    """What some rules found in one part."""

    drafts: list[Draft] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    levels: list[Levels] = field(default_factory=list)
    conflicts: list[Conflicts] = field(default_factory=list)


def run_rules(facts: Facts, rules: Iterable[Rule]) -> Found:
    """Under every reading that the log allows. They all have the same rows and branches."""
    found, kind, room = Found(), kind_of(facts), RoomForFindings(facts.log.config)

    def find(reading: Facts, names: set[str]) -> list[Draft]:
        drafts: list[Draft] = []
        detectors = [each for each in kind.detectors if each.rule.name in names]
        for detector, results in _detect(reading, detectors):
            drafts += tell_hits(
                reading, detector.rule, [each for each in results if isinstance(each, Hits)], room
            )
            witnesses = [each for each in results if isinstance(each, Witness)]
            room.take(len(witnesses), 3 * sum(len(witness.edges) for witness in witnesses))
            drafts += tell_witnesses(reading, detector.rule, witnesses)
            found.conflicts += [each for each in results if isinstance(each, Conflicts)]
            gaps = [each for each in results if isinstance(each, Gap)]
            found.gaps += gaps if reading is facts else [gap for gap in gaps if gap not in found.gaps]
            found.levels += [
                Levels(facts.log.run_names[each.run], list(each.breaks), list(each.meets))
                for each in results
                if isinstance(each, Verdicts)
            ]
        return drafts

    found.drafts = weigh_readings(facts, kind.doubts, find, {rule.name for rule in rules})
    found.drafts.sort(key=lambda draft: (draft.subject, draft.rule.name))
    for draft in found.drafts:
        if kind.settling and draft.is_undecided and not draft.is_settled:
            draft.message += " " + kind.settling(draft.evidence)
    return found


def _detect(facts: Facts, detectors: list[Detector[Any]]) -> Iterable[tuple[Detector[Any], list[object]]]:
    """A scope that is larger than a part has the cores to itself, so its rules share them out."""

    def results(detector: Detector[Any]) -> tuple[Detector[Any], list[object]]:
        return detector, list(detector.find(facts))

    config, size = facts.log.config, facts.log.size
    affordable = size >= 2 * PART_EVENTS and (memory_limit(config) - FIXED_BYTES) // (size * _THREAD_BYTES)
    if (threads := min(affordable, config.jobs or cores())) < 2:
        return map(results, detectors)
    return map_on_threads(results, detectors, threads, ahead=len(detectors))


def finish(facts: Facts, drafts: list[Draft]) -> tuple[list[Finding], list[Suspect]]:
    """The findings in the order of their runs' events, and the branches that they taint."""
    if not drafts:
        return [], []
    subjects = np.array([draft.subject for draft in drafts], np.int32)
    runs = facts.log.text("run", subjects)
    victims, ranks = facts.branch[subjects].tolist(), list(map(rank_of, drafts))
    ranked = sorted(range(len(drafts)), key=ranks.__getitem__)
    leaders = root_causes(len(drafts), ((at, parties_of(drafts[at], victims[at])) for at in ranked))
    names = Names(ids_of(identities(facts, drafts), runs), runs, leaders)
    seeds = np.array([draft.seed for draft in drafts], np.int32)
    taint = spread_taint(facts, seeds[seeds != NEVER])
    events, tainted = entries_of(taint, facts.branch, facts.branches.discarded, where(seeds != NEVER))
    suspects = names.taint(facts.log.text("run", events), facts.branches.names(facts.branch[events]), tainted)
    return names.given(range(len(drafts)), unnamed(kind_of(facts).name, drafts, runs)), suspects
