"""What the HTML report draws for each finding: lanes, events and arrows."""

from collections.abc import Collection, Container, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import force_setattr

from auditor.columns.arrays import Rows
from auditor.config import Config
from auditor.core.report import Evidence, Finding
from auditor.core.vocabulary import Fate
from auditor.engine.derivation import derive_facts
from auditor.engine.scopes import scope_parts
from auditor.events.trace import Trace
from auditor.facts.causes import causes
from auditor.facts.protocol import Facts
from auditor.postmortem.annotations import annotated, fates, verb
from auditor.postmortem.lookup import needs_sharing, widest
from auditor.postmortem.surroundings import Focus, Surroundings, conflicts, seen_by, surroundings

_MOST_TAINTED = 5
_OBSERVING = ("read", "rebind", "scan", "receive", "merge")


class Lane(msgspec.Struct, frozen=True, gc=False):
    run: str
    branch: str
    agent: str | None
    fate: Fate
    fate_in_words: str
    suspect: bool


class Arrow(msgspec.Struct, frozen=True, gc=False):
    """To an event from another, or if its kind is `lineage`, from a lane."""

    kind: str
    source: int
    target: int


class Scene(msgspec.Struct, frozen=True, gc=False):
    """Events and lanes are named by their places in these lists."""

    lanes: list[Lane]
    events: list[Evidence]
    """Each with its op in the words of its kind of log."""
    lane_of: list[int]
    """By event."""
    arrows: list[Arrow]
    evidence: list[int]
    """In the finding's order."""
    tainted: list[int]
    """The events by which taint leaves one branch and enters the next."""
    hidden: int
    """How many more events the lanes' runs have."""


class _Drawn(NamedTuple):
    """All that scenes need to know of one event. Other events are rows."""

    event: Evidence
    branch: int
    run: int
    undone_at: int
    relative: int


def scenes(
    trace: Trace,
    config: Config,
    findings: Sequence[Finding],
    suspected: Container[tuple[str, str]],
    show_values: bool,
) -> list[Scene | None]:
    """A scene for each of these findings of this trace, unless its scope is too large to hold.

    `suspected` has the run and branch of each suspect.
    """
    by_place: dict[int, Scene] = {}
    # Part by part, since the runs with findings may not fit in memory together.
    for part in scope_parts(trace, config, {finding.run for finding in findings}):
        for facts in derive_facts(part, config).facts:
            made = _made_in(facts, findings)
            for sharing in {needs_sharing(finding) for finding in made.values()}:
                own = {place: each for place, each in made.items() if needs_sharing(each) == sharing}
                reading = widest(facts) if sharing else facts
                foci = list(_foci(reading, own.values()))
                chosen = surroundings(reading, foci, _MOST_TAINTED)
                rows = np.unique(np.concatenate([each.rows for each in chosen]))
                stage = _Stage(reading, rows, suspected, show_values)
                by_place.update(zip(own, map(stage.scene, own.values(), foci, chosen), strict=True))
    return [by_place.get(place) for place in range(len(findings))]


def _made_in(facts: Facts, findings: Sequence[Finding]) -> dict[int, Finding]:
    """By place. A run's name doesn't tell, since logs of different kinds may share it."""
    firsts = [(event.run, event.file, event.line) for event, *_ in (each.evidence for each in findings)]
    fields = ["run", "file", "line"]
    events = facts.log.events.select(fields)
    sought = pl.DataFrame(firsts, events.schema, orient="row")
    present = set(events.join(sought, on=fields, how="semi").rows())
    return {place: findings[place] for place, first in enumerate(firsts) if first in present}


def _foci(facts: Facts, findings: Collection[Finding]) -> Iterator[Focus]:
    """A report keeps no seeds, but the first observation by the finding's branch is nearly always one."""
    rows = iter(facts.log.rows_of([event for finding in findings for event in finding.evidence]).tolist())
    for finding in findings:
        cited = [next(rows) for _ in finding.evidence]
        observed = [
            row
            for row, event in zip(cited, finding.evidence, strict=True)
            if (event.run, event.branch) == (finding.run, finding.branch) and event.op in _OBSERVING
        ]
        yield Focus(cited, observed[:1] if finding.affected else [])


class _Stage:
    """Fetches the events and lanes of many scenes from the columns at once."""

    def __init__(
        self, facts: Facts, rows: Rows, suspected: Container[tuple[str, str]], show_values: bool
    ) -> None:
        events = annotated(facts, rows)
        said = verb(facts)
        for event in events:
            force_setattr(event, "op", said(event))
            if not show_values:
                force_setattr(event, "value", None)
        columns = facts.branch[rows], facts.log.run[rows], facts.undone_at[rows], causes(facts, rows).relative
        drawn = map(_Drawn, events, *(column.tolist() for column in columns))
        self._drawn = dict(zip(rows.tolist(), drawn, strict=True))
        self._seen = {row: set(effects) for row, effects in seen_by(facts, rows).items()}
        self._run_lengths = np.bincount(facts.log.run)

        branches = facts.branches
        named = {each.branch: each.event for each in self._drawn.values()}
        agents = {each.branch: each.event.agent for each in self._drawn.values() if each.event.agent}
        self._lanes = {
            branch: Lane(
                event.run,
                event.branch,
                agents.get(branch),
                branches.fate(branch),
                in_words,
                (event.run, event.branch) in suspected,
            )
            for (branch, event), in_words in zip(
                named.items(), fates(facts, np.array(list(named))), strict=True
            )
        }

    def scene(self, finding: Finding, focus: Focus, around: Surroundings) -> Scene:
        shown = {row: self._drawn[row] for row in around.rows.tolist()}
        place = {row: place for place, row in enumerate(shown)}
        branches = dict.fromkeys(each.branch for each in shown.values())
        lane = {branch: lane for lane, branch in enumerate(branches)}
        # One arrow between two events: the finding's own, if it has one there.
        arrows = {}
        for row, (event, branch, _, undone_at, _) in shown.items():
            for seen in sorted(self._seen[row] & place.keys()) if row in self._seen else ():
                if shown[seen].branch != branch:
                    arrows[seen, row] = "message" if event.op == "receive" else "read"
            if undone_at in shown:
                arrows[row, undone_at] = "undo"
        arrows |= conflicts(finding, focus.evidence, self._seen)
        return Scene(
            [self._lanes[branch] for branch in branches],
            [each.event for each in shown.values()],
            [lane[each.branch] for each in shown.values()],
            [Arrow(kind, place[source], place[target]) for (source, target), kind in arrows.items()]
            + [
                Arrow("lineage", lane[each.relative], place[row])
                for row, each in shown.items()
                if each.relative in lane
            ],
            [place[row] for row in focus.evidence],
            [place[row] for row in around.tainted.tolist()],
            sum(int(self._run_lengths[run]) for run in {each.run for each in shown.values()}) - len(shown),
        )
