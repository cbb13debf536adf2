"""Each signature's rate over a series of stored reports, and its table for a terminal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from auditor.core.errors import AuditorError
from auditor.core.report import CycleEdge, Evidence, Finding, Gap, Signature, Summary
from auditor.core.vocabulary import CERTAINTIES, PROVEN, Severity
from auditor.core.wording import count
from auditor.engine.baseline import Carried, read_report
from auditor.engine.signatures import Signer, Totals
from auditor.reports.page import SEVERITY_STYLES, Page
from auditor.reports.phrases import clock, plain

Direction = Literal["new", "rising", "steady", "falling", "gone", "unknown"]

UNIT = "findings per 100 runs"
_DIRECTIONS: tuple[Direction, ...] = ("new", "rising", "steady", "unknown", "falling", "gone")
_DIRECTION_STYLES = {"new": "bold magenta", "rising": "bold red", "falling": "green", "gone": "green"}
_STEADY_WITHIN = 0.1
_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 30
_MOST_SIGNATURES = 40


class Night(msgspec.Struct, frozen=True):
    """One report."""

    label: str
    file: str
    verdict: str
    runs: int | None


class Series(msgspec.Struct, frozen=True):
    """Its lists have an item for each night, which is null where the report can't tell."""

    signature: str
    severity: Severity
    follows: str | None
    """The signature that it was only a consequence of, when it was last seen."""
    direction: Direction
    findings: list[int | None]
    rates: list[float | None]


class Trend(msgspec.Struct, frozen=True):
    unit: str
    nights: list[Night]
    signatures: list[Series]


class _Unsigned(msgspec.Struct, gc=False):
    """A finding of a release before signatures. Its baselines have no evidence."""

    id: str
    rule: str = ""
    severity: Severity = "error"
    run: str = ""
    branch: str | None = None
    key: str | None = None
    evidence: list[Evidence] = []
    cause: str = ""
    anomaly: str | None = None
    cycle: list[CycleEdge] = []

    def finding(self) -> Finding:
        evidence = [replace(event, run=self.run) for event in self.evidence]
        names = (self.id, self.rule, self.severity, CERTAINTIES[PROVEN], self.run, self.branch, self.key)
        return Finding(
            *names, "", "", evidence, self.cause or self.id, anomaly=self.anomaly, cycle=self.cycle
        )


class _Coverage(msgspec.Struct):
    checked: list[str]
    gaps: list[Gap]


class _Signed(msgspec.Struct, gc=False):
    signature: str = ""
    rule: str = ""
    severity: Severity = "error"


class _Suppressed(msgspec.Struct, gc=False):
    finding: _Signed


class _Stored(msgspec.Struct):
    verdict: str
    findings: msgspec.Raw
    summary: Summary | None = None
    signatures: list[Signature] | None = None
    coverage: _Coverage | None = None
    baseline: Carried | None = None
    suppressed: list[_Suppressed] = []


@dataclass(frozen=True)
class _Report:
    path: Path
    stored: _Stored
    signatures: dict[str, Signature]

    @property
    def runs(self) -> int | None:
        return self.stored.summary.runs if self.stored.summary else None

    @property
    def start(self) -> int | None:
        return self.stored.summary.start if self.stored.summary else None

    def findings_of(self, signature: Signature) -> int | None:
        """None, not 0, where the audit couldn't have found it."""
        if own := self.signatures.get(signature.name):
            return own.findings
        stored, coverage = self.stored, self.stored.coverage
        if not self.runs or stored.verdict == "invalid":
            return None
        if coverage and (
            signature.rule not in coverage.checked or any(g.inconclusive for g in coverage.gaps)
        ):
            return None
        unchecked = stored.baseline.unchecked if stored.baseline else []
        return None if any(each.name == signature.name for each in unchecked) else 0


def trend_of(paths: Sequence[Path], key_patterns: Sequence[str]) -> Trend:
    """The reports are put in the order of their times if all have one, and else stay as given."""
    reports = [_read(path, key_patterns) for path in dict.fromkeys(paths)]
    if all(report.start is not None for report in reports):
        reports.sort(key=lambda report: report.start or 0)
    signatures = {name: each for report in reports for name, each in report.signatures.items()}
    series = sorted(
        (_series(signature, reports) for signature in signatures.values()),
        key=lambda each: (
            each.follows is not None,
            each.severity != "error",
            _DIRECTIONS.index(each.direction),
            -(each.findings[-1] or 0),
            each.signature,
        ),
    )
    nights = [
        Night(label, str(report.path), report.stored.verdict, report.runs)
        for label, report in zip(_labels(reports), reports, strict=True)
    ]
    return Trend(UNIT, nights, series)


def _read(path: Path, key_patterns: Sequence[str]) -> _Report:
    stored = read_report(path, _Stored, "this")
    signatures = (
        _sign(path, stored.findings, key_patterns) if stored.signatures is None else stored.signatures
    )
    by_name = {signature.name: signature for signature in signatures}
    # A bug that is suppressed still happens.
    accepted = {each.finding.signature: each.finding for each in stored.suppressed if each.finding.signature}
    totals = Counter(each.finding.signature for each in stored.suppressed)
    for name, finding in accepted.items():
        counted = by_name.get(name, Signature(name=name, rule=finding.rule, severity=finding.severity))
        by_name[name] = replace(counted, findings=counted.findings + totals[name])
    return _Report(path, replace(stored, findings=msgspec.Raw(), suppressed=[]), by_name)


def _sign(path: Path, stored: msgspec.Raw, key_patterns: Sequence[str]) -> list[Signature]:
    try:
        unsigned = msgspec.json.decode(stored, type=list[_Unsigned])
    except msgspec.ValidationError as error:
        raise AuditorError(f"{path}: its findings are damaged ({error}). Write the report again") from error
    findings = sorted((each.finding() for each in unsigned), key=lambda finding: finding.run)
    totals = Totals(signer := Signer(key_patterns))
    signer.sign_races(findings)
    for finding in findings:
        signer.sign(finding)
        totals.add(finding)
    return totals.signatures(findings)


def _labels(reports: list[_Report]) -> list[str]:
    """Dates, or else as much of the files' names as tells them apart."""
    dates = [clock(report.start)[:10] for report in reports if report.start is not None]
    choices = (
        [date for date in dates if date[4:5] == "-"],
        [report.path.name.removesuffix(".json").removesuffix(".baseline") for report in reports],
        [report.path.parent.name for report in reports],
    )
    paths = [str(report.path) for report in reports]
    return next((labels for labels in choices if len(set(labels)) == len(reports)), paths)


def _series(signature: Signature, reports: list[_Report]) -> Series:
    findings = [report.findings_of(signature) for report in reports]
    rates = [
        None if found is None or not report.runs else 100 * found / report.runs
        for found, report in zip(findings, reports, strict=True)
    ]
    return Series(signature.name, signature.severity, signature.follows, _direction(rates), findings, rates)


def _direction(rates: list[float | None]) -> Direction:
    """The last night against the mean of those before it."""
    last, earlier = rates[-1], [rate for rate in rates[:-1] if rate is not None]
    if last is None or not earlier:
        return "unknown"
    mean = sum(earlier) / len(earlier)
    if not last:
        return "gone"
    if not mean:
        return "new"
    return "steady" if abs(last - mean) <= _STEADY_WITHIN * mean else "rising" if last > mean else "falling"


def rate_text(rate: float | None) -> str:
    return "?" if rate is None else f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def cell_text(findings: int | None, rate: float | None) -> str:
    return rate_text(rate) + (f" ({findings:,})" if findings else "")


def trend_table(trend: Trend, width: int, colour: bool) -> str:
    """A sparkline over the nights, and figures for as many of the last as fit."""
    page = Page(width, colour)
    page.line((f"{UNIT.capitalize()}, and in brackets how many. ? is a night that can't tell.", "dim"))
    page.gap()
    series = trend.signatures[:_MOST_SIGNATURES]
    rows = [
        [plain(night.label, 24) for night in trend.nights],
        ["?" if night.runs is None else f"{night.runs:,}" for night in trend.nights],
        *([*map(cell_text, each.findings, each.rates)] for each in series),
    ]
    lead = max(min(len(trend.nights), _MOST_BARS), 4) + 4
    widest = max(len(cell) for row in rows for cell in row) + 2
    fitting = max((width - lead) // widest, 1)
    labels, runs, *cells = ("".join(cell.rjust(widest) for cell in row[-fitting:]) for row in rows)
    page.line(" " * lead, (labels, "bold"))
    page.line("runs".ljust(lead), runs)
    for each, figures in zip(series, cells, strict=True):
        page.gap()
        direction = (each.direction, _DIRECTION_STYLES.get(each.direction, "dim"))
        page.line((each.severity, SEVERITY_STYLES[each.severity]), f" {each.signature}  ", direction)
        if each.follows:
            page.line((f"  follows from {each.follows}", "dim"))
        page.line((f"  {_sparkline(each.rates[-_MOST_BARS:])}".ljust(lead), "cyan"), figures)
    page.gap()
    if left_out := len(trend.signatures) - len(series):
        page.line((f"… and {count(left_out, 'more signature')}. For all: --report trend.html", "dim"))
    page.line(trend_headline(trend))
    return page.text()


def _sparkline(rates: list[float | None]) -> str:
    highest = max(filter(None, rates), default=1)
    return "".join(
        "?" if rate is None else _BARS[round(rate / highest * (len(_BARS) - 1))] if rate else "·"
        for rate in rates
    )


def trend_headline(trend: Trend) -> str:
    totals = Counter(each.direction for each in trend.signatures)
    directions = ", ".join(f"{totals[each]:,} {each}" for each in _DIRECTIONS if totals[each])
    found = f"{count(len(trend.signatures), 'signature')} in {count(len(trend.nights), 'report')}"
    return f"{found}: {directions}." if directions else f"{found}."
