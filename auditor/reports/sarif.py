"""SARIF 2.1.0, within what GitHub code scanning accepts."""

import gzip
import os
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from auditor.core.report import Finding, Report
from auditor.engine.kinds import all_rules
from auditor.reports import choosing, digest
from auditor.reports.formats import Context, Format
from auditor.reports.phrases import plain
from auditor.rules.rule import Rule

Json = dict[str, Any]

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# GitHub rejects a file with more results, or one that is larger when gzipped.
MOST_RESULTS = 25_000
MOST_GZIPPED_BYTES = 10_000_000
MOST_PROBLEMS = 100
MOST_LISTED = 1000
_PROPERTIES = ("id", "signature", "cause", "certainty", "undecided", "run", "branch", "key", "remedy")

# Viewers show results but hide notifications, so an audit that proved nothing gets results of its own.
_VERDICT_RULES = {
    "invalid-input": "Some input is bad and was not audited.",
    "inconclusive-audit": "The input is not enough to prove the runs clean.",
}


def render(report: Report, context: Context) -> str:
    alerts = _verdict_results(report, context)
    known, results = choosing.known_ids(report), []
    for finding in choosing.by_urgency(report, MOST_RESULTS - len(alerts)):
        result = _result(finding, context.show_values)
        if report.baseline:
            result["baselineState"] = "unchanged" if finding.id in known else "new"
        results.append(msgspec.Raw(msgspec.json.encode(result)))  # A fraction of the memory of its dicts.
    while True:
        log = msgspec.json.encode(_log(report, alerts, results))
        if not results or len(log) < MOST_GZIPPED_BYTES or len(gzip.compress(log, 1)) < MOST_GZIPPED_BYTES:
            return log.decode() + "\n"
        del results[len(results) // 2 :]


def _log(report: Report, alerts: list[Json], results: list[msgspec.Raw]) -> Json:
    from importlib.metadata import version

    notifications = [{"level": "error", "message": alert["message"]} for alert in alerts]
    notifications += [{"level": "note", "message": _message(note)} for note in digest.coverage_notes(report)]
    if left_out := len(report.findings) - len(results):
        warning = f"{left_out:,} findings are left out to keep this file small. The JSON report has them all."
        notifications.append({"level": "warning", "message": _message(warning)})
    own_words = {each.rule: digest.rule_of(each) for each in reversed(report.signatures)}
    rules = [_rule(rule) for rule in (all_rules() | own_words).values()]
    rules += [_descriptor(name, "error", text, text, text) for name, text in _VERDICT_RULES.items()]
    invocation = {
        "executionSuccessful": report.verdict != "invalid",
        "exitCode": report.exit_status,
        "exitCodeDescription": report.verdict,
        "toolExecutionNotifications": notifications,
    }
    gone = report.baseline.gone if report.baseline else []
    properties = {
        "verdict": report.verdict,
        "summary": report.summary,
        "signatures": report.signatures[:MOST_LISTED],
        "coverage": report.coverage,
        # Not results: GitHub would open an alert for each, whatever its `suppressions` or `baselineState`.
        "suppressed": [
            {"id": each.finding.id, "reason": each.reason} for each in islice(report.suppressed, MOST_RESULTS)
        ],
        "gone": [each.signature or each.id for each in gone[:MOST_RESULTS]],
    }
    run = {
        "tool": {"driver": {"name": "auditor", "version": version("trace-auditor"), "rules": rules}},
        "invocations": [invocation],
        "results": [*alerts, *results],
        "properties": properties,
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: Rule) -> Json:
    return _descriptor(rule.name, rule.severity, rule.summary, rule.why, rule.fix)


def _descriptor(name: str, level: str, summary: str, why: str, fix: str) -> Json:
    return {
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": why},
        "help": {"text": fix},
        "defaultConfiguration": {"level": level},
    }


def _result(finding: Finding, show_values: bool) -> Json:
    main, events = digest.main_event(finding), finding.evidence[: digest.MOST_EVENTS]
    related = [
        _location(event.file, event.line)
        | {"id": number, "message": _message(digest.event_line(event, finding, show_values), event.note)}
        for number, event in enumerate(events, 1)
    ]
    # GitHub shows a related location only where the message links to it.
    links = (f"[{event.op}, line {event.line}]({number})" for number, event in enumerate(events, 1))
    story = _message(finding.message)["text"] + f"\nEvents: {'; '.join(links)}\n"
    undecided = "Undecided: unless it is known, the audit can't be clean" * finding.undecided
    rest = _message(undecided, *digest.details(finding), f"In {digest.title(finding)}")
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": story + rest["text"]},
        "locations": [_location(main.file, main.line)],
        "relatedLocations": related,
        # No `primaryLocationLineHash`: GitHub's upload action computes it, and warns where ours differs.
        "partialFingerprints": {"findingId/v1": finding.id},
        "properties": {field: getattr(finding, field) for field in _PROPERTIES},
    }


def _verdict_results(report: Report, context: Context) -> list[Json]:
    alerts = [("invalid-input", str(each), each.file, each.line) for each in report.problems[:MOST_PROBLEMS]]
    if report.verdict == "inconclusive":
        files = context.audited[0].files if context.audited else []
        events = [digest.main_event(finding) for finding, _ in choosing.undecided(report)[:1]]
        file, line = (events[0].file, events[0].line) if events else (files[0] if files else ".", 1)
        alerts.append(("inconclusive-audit", " ".join(digest.why_inconclusive(report)), file, line))
    return [
        {"ruleId": rule, "level": "error", "message": _message(text), "locations": [_location(file, line)]}
        for rule, text, file, line in alerts
    ]


def _location(file: str, line: int | None) -> Json:
    artifact = {"uri": _uri(file, os.getcwd())}  # noqa: PTH109 (a Path costs more than the rest of a result)
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line or 1}}}


@lru_cache(4096)
def _uri(file: str, folder: str) -> str:
    """Relative to the working folder where it can be. GitHub rejects any scheme but `file`."""
    path = Path(file.replace("://", "/"))
    if path.is_absolute():
        if not path.is_relative_to(folder):
            return path.as_uri()
        path = path.relative_to(folder)
    return quote(path.as_posix(), errors="surrogateescape")


def _message(*lines: str) -> Json:
    """In a SARIF message, `{0}` is a placeholder and `[text](target)` is a link."""
    text = "\n".join(plain(line) for line in lines if line)
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\]\\(")}


FORMAT = Format(
    "sarif", (".sarif", ".sarif.json"), render, rb'\{"\$schema":[^{]*\{"tool":\{"driver":\{"name":"auditor"'
)
