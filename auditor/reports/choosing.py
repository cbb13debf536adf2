"""Which findings a report of bounded size shows. They may be on disk, so only the chosen ones are held."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from auditor.core.report import Finding, Report
from auditor.core.wording import listing
from auditor.engine.hashes import Hashes

MOST_CONSEQUENCES = 10
_MOST_NAMES = 8


@dataclass
class Cause:
    """One fault: the finding that leads its story, and the first of those that follow from it."""

    root: Finding
    consequences: list[Finding] = field(default_factory=list)
    total: int = 0
    """Of its consequences."""

    def __post_init__(self) -> None:
        self._first_affected, self._affected = dict[str, None](), Hashes()
        self._note_affected(self.root)

    def add(self, consequence: Finding) -> None:
        self.total += 1
        if self.total <= MOST_CONSEQUENCES:
            self.consequences.append(consequence)
        self._note_affected(consequence)

    @property
    def affected(self) -> str:
        """The branches that any of its findings tainted, in words."""
        return first_of(list(self._first_affected), len(self._affected))

    def _note_affected(self, finding: Finding) -> None:
        self._affected.update(finding.affected)
        for name in finding.affected:
            if len(self._first_affected) == _MOST_NAMES:
                break
            self._first_affected[name] = None


def first_of(names: Iterable[str], total: int) -> str:
    """As `listing`, of names that needn't all be there."""
    shown = [name for _, name in zip(range(_MOST_NAMES), names, strict=False)]
    return listing(shown + [f"{total - len(shown):,} more"] * (total > len(shown)), _MOST_NAMES + 1)


def known_ids(report: Report) -> Hashes | tuple[()]:
    return Hashes(report.baseline.known) if report.baseline else ()


def by_urgency(report: Report, limit: int) -> list[Finding]:
    """So that a report that is cut short keeps what matters.

    New before known; errors, then undecided findings, then warnings; one of each signature before the rest.
    """
    known, seen = known_ids(report), set[str]()
    ranks: list[list[Finding]] = [[] for _ in range(12)]
    for place, finding in enumerate(report.findings):
        ranks[6 * (finding.id in known) + 2 * _urgency(finding) + (finding.signature in seen)].append(finding)
        seen.add(finding.signature)
        if place >= limit:
            next(rank for rank in reversed(ranks) if rank).pop()
    return [finding for rank in ranks for finding in rank]


def roots_of(findings: Sequence[Finding]) -> list[Finding]:
    """The one that leads each finding's story. Where a root isn't among them, its first consequence does."""
    # Two files with the same events give the same ids, so a root in the finding's own run comes first.
    roots = {(each.run, each.id): each for each in findings if each.id == each.cause}
    elsewhere = {each.id: each for each in roots.values()}
    return [roots.get((each.run, each.cause)) or elsewhere.setdefault(each.cause, each) for each in findings]


def causes_to_tell(report: Report, limit: int) -> tuple[list[Cause], int]:
    """The new causes, or if they are too many an example of each signature; and how many are left out."""
    known = known_ids(report)

    def news() -> Iterator[tuple[int, Finding]]:
        numbered = enumerate(report.findings)
        return (each for each in numbered if each[1].id not in known) if known else numbered

    # Where a root is known, its first new consequence leads.
    orphaned = Hashes(each.cause for _, each in news() if each.cause in known) if known else Hashes()
    roots, firsts, total, orphans = dict[int, Finding](), dict[tuple[str, str], int](), 0, 0
    kept_ids, twins = set[str](), set[tuple[str, str]]()
    for place, finding in news():
        if finding.id != finding.cause:
            if finding.cause not in known:
                continue
            orphans += 1
            if orphaned.first_place(finding.cause) != orphans - 1:
                continue
        total += 1
        if firsts.setdefault((finding.signature, finding.severity), place) == place or total <= limit:
            roots[place] = finding
            kept_ids.add(finding.id)
        if finding.id in kept_ids:
            twins.add((finding.run, finding.id))
    chosen = list(roots) if total <= limit else _examples(report, roots, firsts.values())[:limit]

    causes = {place: Cause(roots[place]) for place in chosen}
    in_run = {(cause.root.run, cause.root.cause): cause for cause in causes.values()}
    anywhere = {cause.root.cause: cause for cause in causes.values()}
    for place, finding in news() if len(report.findings) > report.summary.causes else ():
        if finding.cause in anywhere and finding.id != finding.cause and place not in causes:
            # As in `roots_of`, a root in its own run comes first, even one that isn't told.
            own = finding.run, finding.cause
            if cause := in_run.get(own) if own in twins else anywhere[finding.cause]:
                cause.add(finding)
    return sorted(causes.values(), key=lambda cause: _urgency(cause.root)), total - len(causes)


def _examples(report: Report, roots: dict[int, Finding], firsts: Iterable[int]) -> list[int]:
    order = {signature.name: place for place, signature in enumerate(report.signatures)}
    turns, ranked = Counter[str](), list[tuple[int, int, int, int]]()
    for place in sorted(firsts, key=lambda each: (order[roots[each].signature], _urgency(roots[each]))):
        root = roots[place]
        turns[root.rule] += 1  # Each rule gets a turn before any gets a second.
        ranked.append((_urgency(root), turns[root.rule], len(ranked), place))
    return [place for *_, place in sorted(ranked)]


def _urgency(finding: Finding) -> int:
    return 0 if finding.severity == "error" else 1 if finding.undecided else 2


def undecided(report: Report) -> list[tuple[Finding, int]]:
    """The possible errors that stand in the way of `clean`: the first of each signature, and how many."""
    known, firsts, totals = known_ids(report), dict[str, Finding](), Counter[str]()
    for finding in report.findings:
        if finding.undecided and finding.id not in known:
            firsts.setdefault(finding.signature, finding)
            totals[finding.signature] += 1
    return [(first, totals[name]) for name, first in firsts.items()]
