"""What `--baseline` and `trend` read: an entry a line and no logged value, so that it can be committed."""

from collections.abc import Iterable, Iterator

import msgspec

from auditor.core.report import Report
from auditor.reports import json_report
from auditor.reports.formats import Context, Format


def render(report: Report, context: Context) -> Iterator[bytes]:
    findings = (
        {"id": f.id, "rule": f.rule, "severity": f.severity, "run": f.run, "branch": f.branch, "key": f.key}
        for f in report.findings
    )
    yield f'{{"format": {report.format}, "verdict": "{report.verdict}",\n'.encode()
    yield b'"summary": ' + msgspec.json.encode(report.summary)
    yield from _lines(b',\n"signatures": ', report.signatures)
    yield from _lines(b',\n"baseline": {"unchecked": ', report.baseline.unchecked if report.baseline else [])
    yield from _lines(b'},\n"findings": ', findings)
    yield b"}\n"


def _lines(lead: bytes, entries: Iterable[object]) -> Iterator[bytes]:
    yield lead + b"["
    comma = b""
    for entry in entries:
        yield comma + b"\n" + msgspec.json.encode(entry)
        comma = b","
    yield b"\n]" if comma else b"]"


FORMAT = Format("baseline", (".baseline.json",), render, json_report.FORMAT.mark)
