"""JUnit XML: a case for each finding, and one for each rule that found nothing."""

from collections import Counter
from collections.abc import Container, Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from auditor.core.report import Finding, Report
from auditor.reports import choosing, digest
from auditor.reports.formats import Context, Format
from auditor.reports.phrases import plain

# GitLab refuses a file of 30 MB, or of 250,000 elements and attributes.
MOST_FINDINGS = 10_000
MOST_BYTES = 20_000_000
MOST_LISTED = 100


class _Case(NamedTuple):
    group: str
    name: str
    """Readers drop a case whose group and name repeat another's."""
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str = ""
    details: str = ""
    file: str | None = None


def render(report: Report, context: Context) -> str:
    from xml.etree import ElementTree

    cases = [*_verdict_cases(report), *_within_limits(report, context), *_rule_cases(report)]
    outcomes = Counter(case.outcome for case in cases)
    totals = {
        "name": "auditor",
        "tests": str(len(cases)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "time": "0",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped=str(outcomes["skipped"]))
    properties = ElementTree.SubElement(suite, "properties")
    ElementTree.SubElement(properties, "property", name="verdict", value=report.verdict)
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=f"auditor.{case.group}", name=plain(case.name), time="0"
        )
        if case.file is not None:
            element.set("file", plain(case.file))
        if case.outcome != "passed":
            outcome = ElementTree.SubElement(element, case.outcome, message=plain(case.message))
            outcome.text = case.details or plain(case.message)
    notes = [f"{report.verdict}: {digest.headline(report)}"]
    notes += [*digest.signature_notes(report.signatures[:MOST_LISTED]), *digest.coverage_notes(report)]
    notes += [f"Gone since the baseline: {note}" for note in digest.gone_notes(report)[:MOST_LISTED]]
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(plain, notes))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _verdict_cases(report: Report) -> Iterator[_Case]:
    if report.problems:
        details = "\n".join(plain(str(problem)) for problem in report.problems[:MOST_LISTED])
        yield _Case("audit", "the input is valid", "error", digest.headline(report), details)
    if report.verdict == "inconclusive":
        yield _Case("audit", "the audit is conclusive", "error", " ".join(digest.why_inconclusive(report)))


def _within_limits(report: Report, context: Context) -> Iterator[_Case]:
    known = choosing.known_ids(report)
    found = ((each, _excuse(each, report, known)) for each in choosing.by_urgency(report, MOST_FINDINGS))
    suppressed = ((each.finding, f"suppressed: {each.reason}") for each in report.suppressed)
    left, budget = len(report.findings) + len(report.suppressed), MOST_BYTES
    for finding, excuse in islice(chain(found, suppressed), MOST_FINDINGS):
        case = _finding_case(finding, excuse, context.show_values)
        budget -= _size_in_xml(case.name + case.message + case.details + (case.file or ""))
        if budget < 0:
            break
        left -= 1
        yield case
    if left:
        message = f"{left:,} findings are left out to keep this file small. The JSON report has them all."
        yield _Case("audit", "more findings", "skipped", message)


def _size_in_xml(text: str) -> int:
    return len(text.encode()) + 5 * sum(map(text.count, '&<>"'))


def _excuse(finding: Finding, report: Report, known: Container[str]) -> str | None:
    """Why a finding doesn't fail the audit."""
    if finding.id in known:
        return "known from the baseline"
    if (finding.severity, report.fail_on) != ("warning", "error"):
        return None
    return "undecided, so the audit can't be clean" if finding.undecided else "only a warning"


def _finding_case(finding: Finding, excuse: str | None, show_values: bool) -> _Case:
    events = [
        f"  {event.file}:{event.line}  {digest.event_line(event, finding, show_values)}  {event.note}"
        for event in finding.evidence[: digest.MOST_EVENTS]
    ]
    heading = f"{digest.standing(finding)}, {finding.certainty}: {finding.message}"
    story = [*(plain(line.rstrip()) for line in (heading, *events)), *digest.details(finding)]
    return _Case(
        finding.rule,
        f"{digest.title(finding)} [{finding.id}]",
        "failure" if excuse is None else "skipped",
        finding.message if excuse is None else f"({excuse}) {finding.message}",
        "\n".join(story),
        digest.main_event(finding).file,
    )


def _rule_cases(report: Report) -> Iterator[_Case]:
    """A rule passes only if all the input was audited and could have broken it."""
    coverage = report.coverage
    broken = {each.rule for each in report.signatures} | {each.finding.rule for each in report.suppressed}
    doubts = {rule: f"checked only in part: {gap.missing}" for gap in coverage.gaps for rule in gap.rules}
    if report.verdict in ("invalid", "inconclusive"):
        doubts = dict.fromkeys(coverage.checked, f"nothing was found, but the audit is {report.verdict}")
    doubts |= dict.fromkeys(coverage.unanswered, "nothing in this input could answer this rule")
    doubts |= dict.fromkeys(coverage.disabled, "switched off")
    for rule in sorted({*coverage.checked, *coverage.unanswered, *coverage.disabled} - broken):
        yield _Case(rule, rule, "skipped" if rule in doubts else "passed", doubts.get(rule, ""))


FORMAT = Format("junit", (".xml", ".junit"), render, rb'<\?xml[^>]*>\s*<testsuites name="auditor"')
