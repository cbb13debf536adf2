"""What an audit finds, before suppressions, the baseline and the verdict."""

from dataclasses import dataclass, field

from auditor.config.memory import NoRoomError
from auditor.core.errors import Problem
from auditor.core.report import Finding, Levels, Suspect
from auditor.engine.coverage import Tally


@dataclass
class Outcome:
    """The audit of some whole runs."""

    findings: list[Finding] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    levels: list[Levels] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    overfull: tuple[str, NoRoomError] | None = None
    """In place of all that: a run of a part whose findings didn't fit in memory, and the refusal."""

    def add(self, other: "Outcome") -> None:
        self.findings += other.findings
        self.suspects += other.suspects
        self.problems += other.problems
        self.levels += other.levels
        self.tally.add(other.tally)
