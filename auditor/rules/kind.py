"""What a kind of log gives the engine: its facts, its rules and its words."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Generic, TypeVar

from auditor.columns.arrays import BranchIds, Ints, Rows
from auditor.core.isolation import Isolation
from auditor.core.report import Evidence, Gap
from auditor.core.vocabulary import Semantics
from auditor.facts.branches import Branches
from auditor.facts.log import Log
from auditor.facts.protocol import Facts
from auditor.rules.rule import Conflicts, Detector, RunGap

F = TypeVar("F", bound=Facts)


@dataclass(frozen=True)
class Words:
    """What the users of a kind of log call things."""

    run: str = "run"
    branch: str = "branch"
    key: str = "key"
    write: str = "write"
    kept: str = "kept"
    discarded: str = "discarded"
    open: str = "open"


@dataclass(frozen=True)
class Doubt(Generic[F]):
    """Something that a log may leave open.

    A finding that only one of its two readings gives is `possible`.
    """

    other_reading: Callable[[F], F | None]
    """With the same rows and branches, or None if it would make no difference."""
    settling: Callable[[Sequence[Sequence[Evidence]]], list[str]]
    """For each of some findings, given its evidence, the sentences that say what settles it."""
    adds_only: bool = False
    """The other reading takes away no warning and no proven error, and only its errors are of interest."""
    may_clear: Callable[[F, str, BranchIds], bool] | None = None
    """For a reading that adds no finding: whether it may take away one of this rule by these branches."""


@dataclass(frozen=True)
class LogKind(Generic[F]):
    """The package of a kind defines `KIND`, in its module `kind`."""

    name: str
    semantics: tuple[Semantics, ...]
    """Of the events that it gets. No log that `derive` is given mixes them."""
    derive: Callable[[Log, Branches], F]
    detectors: Sequence[Detector[F]]
    words: Words = Words()
    levels: tuple[Isolation, ...] | None = None
    """Those that it can be audited at. None if it has no use for a level."""
    gaps: Callable[[F], Iterable[Gap | RunGap | Conflicts]] = lambda facts: ()
    """What its input lacks. Their counts must add up over any partition of the scopes."""

    doubts: Sequence[Doubt[F]] = ()
    settling: Callable[[Sequence[Evidence]], str] | None = None
    """What to add to a `possible` error whose story doesn't say what settles it."""

    # For `explain`.
    version_order: Callable[[F, Rows], tuple[Ints, ...]] | None = None
    """For one key's reads and writes, columns that sort them by version. By default, as they were logged."""
    read_notes: Callable[[F, Rows], Iterable[str]] | None = None
    """What became of each of these reads."""
    serial_order: Callable[[F], BranchIds | None] | None = None
    """Of the kept branches of a log with one scope, if there is one."""
    finding_text: Callable[[F, Rows], str] | None = None
    """Text to print as it is after a finding with these events, such as a patch."""


def detectors_in(*modules: ModuleType) -> list[Detector[Any]]:
    found = (each for module in modules for each in vars(module).values() if isinstance(each, Detector))
    return list({detector.rule.name: detector for detector in found}.values())
