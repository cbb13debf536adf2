"""What a rule is, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from auditor.columns.arrays import Ints
from auditor.core.isolation import Isolation
from auditor.core.report import Gap
from auditor.core.vocabulary import PROVEN, Op, Severity

F = TypeVar("F")


@dataclass(frozen=True)
class Hits:
    """Findings of one rule that are told the same way, as columns with a row for each.

    Events are rows of the log. Of several hits with one branch and key, the most certain is reported,
    and of those the one whose `subject` comes first.
    """

    story: str
    """A format string. `{ROLE.branch}`, `{ROLE.key}` and `{ROLE.op}` name the evidence."""
    evidence: dict[str, tuple[Ints, str]]
    """By role: the events (`NEVER` where there is none), and the note on them, also a format string."""
    subject: str
    """The role that gives the finding its run, branch and key."""
    branches: dict[str, Ints] = field(default_factory=dict)
    """More names for the format strings: branches that have no event among the evidence."""
    has_branch: bool = True
    has_key: bool = True
    apart: str | None = None
    """Hits that differ in this role's event are separate findings."""
    certainty: Ints | int = PROVEN
    ordered: Sequence[tuple[str, str]] = ()
    """Pairs of roles whose order the finding rests on, so that clocks can weaken it."""
    culprit: str | None = None
    """The role whose branch is the cause. Findings with one culprit are shown together."""
    taints: str | None = None
    """The role from which the finding's branch is tainted."""
    remedy: str | None = None
    """In place of the rule's."""
    settling: str | None = None
    """A format string for what to log or declare, which ends the story of a hit that is `possible`."""
    would_be_error: bool = False
    """Whatever the rule's severity, a hit that is `possible` keeps the verdict from being clean."""
    anomaly: str | None = None


@dataclass(slots=True)
class Ordering:
    """One edge of a witness: the branch of event `before` must precede that of `after`."""

    before: int
    after: int
    kind: str
    """ww, wr, rw, lineage, client or realtime."""
    source: int
    target: int
    """The two branches."""
    because: str | None = None
    """In place of the usual reason for its kind."""


@dataclass(slots=True)
class Witness:
    """A finding that is a cycle, or a set of transactions that no order satisfies."""

    anomaly: str
    edges: Sequence[Ordering]
    certainty: int = PROVEN
    story: str | None = None
    """In place of the usual message for a cycle."""
    members: Sequence[int] = ()
    """The branches of its strongly connected component, if they are more than those of its edges."""


@dataclass(frozen=True)
class Verdicts:
    """The isolation levels that a run is shown to break and to meet."""

    run: int
    breaks: Sequence[Isolation]
    meets: Sequence[Isolation]


@dataclass(frozen=True)
class Conflicts:
    """What an excerpt gives in place of cycles: its edges, between events and hubs, which are negative."""

    source: Ints
    target: Ints


@dataclass(frozen=True)
class RunGap:
    """A gap that counts the runs of these events."""

    gap: Gap
    rows: Ints


Result = Hits | Witness | Verdicts | Gap | Conflicts


@dataclass(frozen=True)
class Rule:
    """Kinds of log may have rules of one name, each in its own words."""

    name: str
    severity: Severity
    summary: str
    why: str
    remedy: str
    """The short name of what should have been done."""
    fix: str
    example: str
    """A small trace that breaks it, in `auditor.core.notation`."""
    needs: tuple[tuple[Op, ...], ...] = ()
    """The input can break the rule only if it has an op from each of these groups."""
    depth: int = 2
    """Of findings that tell one fault, that of the least depth is the cause.

    At 0 it explains all that its branch does.
    """
    legal: str = ""
    """A trace much like `example` that doesn't break it."""

    def detector(self, find: Callable[[F], Iterable[Result]]) -> "Detector[F]":
        """Mark the function that finds this rule."""
        return Detector(self, find)


@dataclass(frozen=True)
class Detector(Generic[F]):
    rule: Rule
    find: Callable[[F], Iterable[Result]]
