"""One HTML file that works offline. The report rides in it as gzipped JSON, which its script unpacks."""

import gzip
import html
from base64 import b64encode
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from string import Template
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from auditor.core.report import Finding, Report, Signature
from auditor.core.wording import count
from auditor.engine.hashes import Hashes
from auditor.reports import choosing, digest
from auditor.reports.formats import Context, Format
from auditor.reports.phrases import plain, problem_lines

MOST_FINDINGS = 10_000
MOST_DATA_BYTES = 9_500_000
MOST_EDGES = 12
MOST_ITEMS = 1000
MOST_SUSPECTS = 20_000
MOST_COUNTED_KEYS = 200
MOST_WITHOUT_SCRIPT = 50

_CHOICE_NAMES = ("signature", "rule", "severity", "certainty")
_CHOICES = attrgetter(*_CHOICE_NAMES)
_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements.js", "filters.js", "timeline.js", "cycle.js", "finding.js", "overview.js", "main.js")


def render(report: Report, context: Context) -> str:
    findings = choosing.by_urgency(report, MOST_FINDINGS)
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return Template(_asset("page.html")).substitute(
        policy=policy,
        style=style,
        script=script,
        verdict=report.verdict,
        headline=html.escape(digest.headline(report)),
        fallback=html.escape(_fallback(report, findings)),
        data=_packed(report, context, findings),
    )


def _packed(report: Report, context: Context, findings: list[Finding]) -> str:
    """To fit, timelines go first and then findings, the least urgent first."""
    shown = list(map(_abridged, findings))
    suspects = Hashes((suspect.run, suspect.branch) for suspect in report.suspects)
    entries = _entries(report, findings, suspects, context.show_values)
    scenes: Sequence[object] = []
    if context.audited and shown:
        from auditor.postmortem.timelines import scenes as make_scenes

        scenes = make_scenes(*context.audited, shown, suspects, context.show_values)
    while True:
        listed = findings[: len(entries)]
        page = _overview(report, context, listed, scenes) | _left_out(report, listed)
        drawn = [entry | {"scene": scene} for entry, scene in zip(entries, scenes, strict=False)]
        page["findings"] = drawn + entries[len(drawn) :]
        data = b64encode(gzip.compress(msgspec.json.encode(page), 4, mtime=0)).decode()
        if len(data) <= MOST_DATA_BYTES or not entries:
            return data
        if len(scenes) > 100:
            scenes = scenes[: len(scenes) // 2]
        else:
            entries = entries[: len(entries) // 2]
            scenes = scenes[: len(entries)]


def _entries(
    report: Report, findings: list[Finding], suspects: Hashes, show_values: bool
) -> list[dict[str, Any]]:
    known, uses, anchors = choosing.known_ids(report), Counter[str](), {}
    for finding in findings:
        # Two files with the same events give the same id twice.
        uses[finding.id] += 1
        anchors[id(finding)] = finding.id if uses[finding.id] == 1 else f"{finding.id}-{uses[finding.id]}"
    entries = []
    for finding, root in zip(findings, choosing.roots_of(findings), strict=True):
        shown = _abridged(finding)
        tainted = [str(finding.branch)] * ((finding.run, finding.branch) in suspects) + finding.affected
        ends = [name for edge in finding.cycle for name in (edge.source, edge.target)]
        entry = asdict(replace(finding, affected=[])) | {
            "anchor": anchors[id(finding)],
            "cause": anchors[id(root)],
            "status": _status(report, finding, known),
            "evidence": [event if show_values else replace(event, value=None) for event in shown.evidence],
            "cycle": [replace(edge, evidence=[]) for edge in shown.cycle],
            "edges": len(finding.cycle),
            "suspects": _first(tainted, MOST_SUSPECTS),
            "suspect_count": len(tainted),
            "names": {
                "key": _keys(finding),
                "run": _distinct([finding.run, *(event.run for event in finding.evidence)]),
                "branch": _distinct([finding.branch, *ends]),
            },
        }
        entries.append(entry)
    return entries


def _left_out(report: Report, listed: list[Finding]) -> dict[str, Any]:
    """The findings that don't fit, counted by all that filters ask of them but runs and branches."""
    if len(listed) == len(report.findings):
        return {"left_out": [], "counted_keys": []}
    known = choosing.known_ids(report)
    common = Hashes(key for finding in report.findings for key in _keys(finding)).most_common(
        MOST_COUNTED_KEYS
    )

    def counted(findings: Iterable[Finding]) -> Counter[tuple[Any, ...]]:
        return Counter(
            (
                *_CHOICES(each),
                _status(report, each, known),
                tuple(key for key in _keys(each) if key in common),
            )
            for each in findings
        )

    totals = counted(report.findings)
    keys = list(dict.fromkeys(key for *_, own in totals for key in own))
    totals -= counted(listed)
    groups = [
        dict(zip((*_CHOICE_NAMES, "status"), choices, strict=True)) | {"names": {"key": own}, "total": total}
        for (*choices, own), total in totals.items()
    ]
    return {"left_out": groups, "counted_keys": keys}


def _status(report: Report, finding: Finding, known: Container[str]) -> str | None:
    return None if report.baseline is None else "known" if finding.id in known else "new"


def _keys(finding: Finding) -> list[str]:
    return _distinct([finding.key, *(edge.key for edge in finding.cycle)])


def _distinct(names: list[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def _abridged(finding: Finding) -> Finding:
    if len(finding.cycle) <= MOST_EDGES:
        return finding
    edges = finding.cycle[:MOST_EDGES]
    drawn = {(event.run, event.position) for edge in edges for event in edge.evidence}
    return replace(
        finding,
        cycle=edges,
        evidence=[each for each in finding.evidence if (each.run, each.position) in drawn],
    )


def _overview(
    report: Report, context: Context, findings: list[Finding], scenes: Sequence[object]
) -> dict[str, Any]:
    summary, total, listed = report.summary, len(report.findings), len(findings)
    drawn, too_large = len(scenes), scenes.count(None)
    examples = {(each.kind, each.rule): each for each in findings}
    rules = {f"{kind} {name}": digest.rule_of(each) for (kind, name), each in examples.items()}
    cards = [
        ("root causes", summary.causes, "error" if summary.errors else "warning"),
        ("errors", summary.errors, "error"),
        ("warnings", summary.warnings, "warning"),
        *([("new since the baseline", len(report.baseline.new), "new")] if report.baseline else []),
        ("suspects", len(report.suspects), "suspect"),
        ("events", summary.events, ""),
    ]
    left_out = [
        total > listed and f"{count(total - listed, 'finding')}, the least urgent. The JSON report has all.",
        listed > drawn and f"The timelines of the last {count(listed - drawn, 'finding')}.",
        too_large > 0
        and f"The timelines of {count(too_large, 'finding')}, whose runs exceed --memory-limit.",
        not context.show_values and "Logged values, which may be secrets. --show-values keeps them.",
    ]
    problems = problem_lines(report.problems, MOST_ITEMS - 1)
    return {
        "verdict": report.verdict,
        "total": total,
        "cards": cards,
        "alerts": _lists({"Bad input": problems, "Not proven": digest.blocking_gaps(report)}),
        "signatures": [
            [_signature(each) for each in (leader, *followers)]
            for leader, followers in digest.signature_tree(report)[:MOST_FINDINGS]
        ],
        "lists": _lists(
            {
                "Coverage": digest.coverage_notes(report),
                "Left out of this report": [note for note in left_out if note],
                "Gone since the baseline": digest.gone_notes(report),
                "Suppressed": digest.suppression_notes(report),
            }
        ),
        "snippets": digest.snippets(report),
        "words": {kind: digest.words_of(kind) for kind, _ in examples},
        "rules": {name: {"why": rule.why, "fix": rule.fix} for name, rule in rules.items()},
    }


def _signature(signature: Signature) -> dict[str, Any]:
    shown = ("name", "severity", "undecided", "status", "findings")
    return {field: getattr(signature, field) for field in shown} | {"extent": digest.extent(signature)}


def _lists(by_heading: dict[str, list[str]]) -> list[tuple[str, list[str]]]:
    return [(heading, _first(items, MOST_ITEMS)) for heading, items in by_heading.items() if items]


def _first(items: list[str], limit: int) -> list[str]:
    more = [f"… and {len(items) - limit:,} more"] if len(items) > limit else []
    return [plain(item, 1000) for item in items[:limit]] + more


def _fallback(report: Report, findings: list[Finding]) -> str:
    """What shows where scripts are blocked, as they are in some viewers of CI artifacts."""
    told = [
        f"{digest.standing(each)} {each.rule} [{each.id}], {digest.title(each)}: {each.message}"
        for each in findings[:MOST_WITHOUT_SCRIPT]
    ]
    lists = (
        problem_lines(report.problems),
        digest.signature_notes(report.signatures),
        told,
        digest.coverage_notes(report),
    )
    items = (item for each in lists for item in _first(each, MOST_WITHOUT_SCRIPT))
    return "\n\n".join(["The full report needs JavaScript.", *items])


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


FORMAT = Format("html", (".html", ".htm"), render)
