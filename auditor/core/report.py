"""The result of an audit. These structs are the JSON report, field for field."""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from auditor.core.errors import Problem
from auditor.core.isolation import Isolation, strongest, weakest
from auditor.core.vocabulary import EXIT_STATUS, Certainty, Severity, Verdict

if TYPE_CHECKING:
    import pyarrow as pa

REPORT_FORMAT = 1


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One logged event behind a finding."""

    file: str
    line: int
    branch: str
    op: str
    position: int
    """Its place in its run's order, from 0."""
    note: str = ""
    """The part that it plays in the finding. Never holds a logged value."""
    key: str | None = None
    version: int | str | None = None
    value: str | None = None
    """The logged value as text. It may be a secret."""
    agent: str | None = None
    run: str = ""
    """Its own, which needn't be the finding's."""
    ts: int | None = None
    """In nanoseconds since 1970."""


class CycleEdge(msgspec.Struct, frozen=True, gc=False, rename={"source": "from", "target": "to"}):
    """`source` must come before `target` in any serial order."""

    source: str
    target: str
    kind: str
    """ww, wr, rw, lineage, client, realtime, or merged between two branches of one merged winner."""
    key: str | None
    because: str
    evidence: list[Evidence]


class Finding(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    rule: str
    severity: Severity
    certainty: Certainty
    run: str
    branch: str | None
    key: str | None
    message: str
    """Who did what and why that is wrong. Never holds a logged value or a file name."""
    remedy: str
    evidence: list[Evidence]
    cause: str
    """The id of the finding that is its root cause, perhaps in another run; its own id if it is one."""
    affected: list[str] = []
    """Other surviving branches that were tainted through this finding."""
    anomaly: str | None = None
    cycle: list[CycleEdge] = []
    # A plain default is left out only if it is the same object, which one from a cluster's worker isn't.
    kind: str = msgspec.field(default_factory=lambda: "agents")
    """The kind of log that it was found in."""
    culprit: int | None = None
    """The place in `evidence` of an event by the branch that caused it."""
    undecided: bool = False
    """It is only `possible`, and would be an error otherwise. The verdict is then at best `inconclusive`."""
    signature: str = ""
    """The name of the bug that it is an occurrence of, which is the same in every run."""

    @property
    def ts(self) -> int | None:
        """When it was complete: the time of its latest event."""
        latest = None
        for event in self.evidence:
            if event.ts is not None and (latest is None or event.ts > latest):
                latest = event.ts
        return latest


class Signature(msgspec.Struct, frozen=True, kw_only=True):
    """One bug: the findings that share a rule, the roles of their branches and the pattern of their keys."""

    name: str
    """Such as `phantom-commit in ship by refund on order/*`."""
    rule: str
    kind: str = "agents"
    severity: Severity = "error"
    """The worst among its findings."""
    undecided: bool = False
    roles: list[str] = []
    keys: list[str] = []
    """Patterns."""
    findings: int = 0
    causes: int = 0
    """How many of its findings are root causes."""
    runs: int = 0
    records: int = 0
    """How many different keys."""
    first_seen: int | None = None
    last_seen: int | None = None
    """In nanoseconds since 1970."""
    example: str = ""
    """The id of one of its findings."""
    follows: str | None = None
    """If all its findings are consequences of others: the signature of its example's root cause."""
    status: Literal["new", "known"] | None = None
    """Against the baseline, if there is one. It is new if any of its findings is."""
    before: int | None = None
    """How many findings it had in the baseline."""


class Suspect(msgspec.Struct, frozen=True, gc=False):
    """A surviving branch that is tainted by the finding with this id."""

    run: str
    branch: str
    finding: str


class Gap(msgspec.Struct, frozen=True):
    """Evidence that the input lacks, and the rules that can't be answered in full without it."""

    missing: str
    fix: str
    rules: tuple[str, ...] = ()
    count: int = 0
    """How many runs or records it concerns. Gaps that are otherwise equal add up."""
    inconclusive: bool = False
    """True if the input can't be called clean while this is missing."""


class Coverage(msgspec.Struct, frozen=True):
    checked: list[str]
    unanswered: list[str]
    """Rules that are on, but that nothing in this input could have broken."""
    disabled: list[str]
    gaps: list[Gap]
    skipped: dict[str, int]
    """Records that were not audited, counted by reason."""


class Summary(msgspec.Struct, frozen=True):
    runs: int
    events: int
    errors: int
    warnings: int
    causes: int = 0
    """How many of the findings are root causes."""
    start: int | None = None
    end: int | None = None
    """The times that the report covers, in nanoseconds since 1970."""


class Suppressed(msgspec.Struct, frozen=True):
    finding: Finding
    reason: str


class Gone(msgspec.Struct, frozen=True):
    """A finding of the baseline, or a signature with its example, that this audit looked for in vain."""

    id: str
    rule: str
    run: str
    branch: str | None = None
    key: str | None = None
    signature: str | None = None


class Comparison(msgspec.Struct, frozen=True):
    """The findings against a baseline report. Only `new` ones count towards the verdict."""

    new: Sequence[str]
    known: Sequence[str]
    gone: list[Gone]
    match: Literal["signature", "id"] = "id"
    unchecked: list[Signature] = []
    """Signatures of the baseline that this audit couldn't have found. They stay known."""
    unchecked_ids: int = 0
    """When matching by id: how many findings of the baseline this audit couldn't have made."""


class Levels(msgspec.Struct, frozen=True):
    """The isolation levels that a database history is shown to break and to meet."""

    run: str
    breaks: list[Isolation]
    meets: list[Isolation]
    strongest_met: list[Isolation] = []
    weakest_broken: list[Isolation] = []
    """These two imply the others, and are worked out from them."""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "strongest_met", strongest(self.meets))
        msgspec.structs.force_setattr(self, "weakest_broken", weakest(self.breaks))


class Report(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    format: int
    verdict: Verdict
    isolation: Isolation
    fail_on: Severity
    summary: Summary
    # Always written, as a factory other than `list` is never omitted, but older reports are valid without it.
    signatures: list[Signature] = msgspec.field(default_factory=lambda: [])
    # `auditor.audit` gives lists. Inside `auditor check`, each `Sequence` may be on disk.
    findings: Sequence[Finding]
    suspects: Sequence[Suspect]
    coverage: Coverage
    problems: list[Problem]
    suppressed: Sequence[Suppressed] = []
    baseline: Comparison | None = None
    levels: list[Levels] = []

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    @property
    def is_complete(self) -> bool:
        """Whether the input was whole enough for the lack of a finding to mean something."""
        return not self.problems and not any(gap.inconclusive for gap in self.coverage.gaps)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report as plain Python values."""
        report: dict[str, Any] = msgspec.to_builtins(self)
        return report

    def to_arrow(self) -> "pa.Table":
        """The findings as an Arrow table, a row each."""
        import pyarrow as pa

        text = ["id", "rule", "severity", "certainty", "run", "branch", "key", "message", "remedy", "anomaly"]
        event = pa.struct({"file": pa.string(), "line": pa.int64(), "branch": pa.string(), "op": pa.string()})
        schema = pa.schema({**dict.fromkeys(text, pa.string()), "evidence": pa.list_(event)})
        schema = schema.append(pa.field("signature", pa.string())).append(pa.field("cause", pa.string()))
        columns = {name: list(map(attrgetter(name), self.findings)) for name in schema.names}
        cells = attrgetter(*(field.name for field in event))
        columns["evidence"] = [list(map(cells, events)) for events in columns["evidence"]]
        return pa.table(columns, schema)
