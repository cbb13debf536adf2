"""GitHub-flavoured Markdown for a job summary."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from auditor.core.report import Finding, Report, Signature
from auditor.core.wording import count
from auditor.reports import choosing, digest
from auditor.reports.formats import Context, Format
from auditor.reports.phrases import action, clock, plain

# GitHub drops a step's whole summary if it passes 1 MiB. These bounds keep the page well below that.
MOST_CAUSES = 20
CAUSES_BYTES = 500_000
MOST_ITEMS = 50
LIST_BYTES = 50_000
MOST_EVENTS = 20

_MARKS = {"clean": "✅", "violations": "❌", "invalid": "⛔", "inconclusive": "⚠️"}
# Inline markup, HTML, entities, tables, maths, and whatever starts a block or a bare link.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#@]|:(?=[^\s\d])|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )", re.IGNORECASE)


def render(report: Report, context: Context) -> str:
    blocks = [
        f"## {_MARKS[report.verdict]} Audit: {report.verdict}",
        _text(digest.headline(report)),
        *_section("Bad input", [str(problem) for problem in report.problems]),
        *_section("Why", digest.why_inconclusive(report) if report.verdict == "inconclusive" else []),
        *_signatures(report),
        *_causes(report, context.show_values),
        *_section("Gone since the baseline", digest.gone_notes(report)),
        *_section("Suppressed", digest.suppression_notes(report)),
        *_section("Coverage", digest.coverage_notes(report)),
        *_take_within(map(_code_block, digest.snippets(report)), LIST_BYTES),
    ]
    return "\n\n".join(blocks) + "\n"


def _signatures(report: Report) -> list[str]:
    lines = [
        (each, each is not signature)
        for signature, following in digest.signature_tree(report)
        for each in (signature, *following)
    ]
    if not lines:
        return []
    rows = [_signature_row(*line) for line in lines[:MOST_ITEMS]]
    blocks = ["### Signatures", _table(rows)]
    if len(lines) > len(rows):
        blocks.append(f"… and {len(lines) - len(rows):,} more. The JSON report has them all.")
    return blocks


def _signature_row(signature: Signature, follows: bool) -> dict[str, str]:
    return {
        "Status": signature.status or "",
        "Signature": "↳ " * follows + plain(signature.name, 300),
        "Severity": digest.standing(signature),
        "Findings": f"{signature.findings:,}",
        "Was": "" if signature.before is None else f"{signature.before:,}",
        "Runs": f"{signature.runs:,}",
        "Records": f"{signature.records:,}",
        "First seen": _time(signature.first_seen, "seconds"),
        "Last seen": _time(signature.last_seen, "seconds"),
        "Example": signature.example,
    }


def _causes(report: Report, show_values: bool) -> list[str]:
    causes, left_out = choosing.causes_to_tell(report, MOST_CAUSES)
    stories = _take_within((_story(cause, show_values) for cause in causes), CAUSES_BYTES)
    if left_out := left_out + len(causes) - len(stories):
        stories.append(f"… and {count(left_out, 'more cause')}. The JSON report has them all.")
    return stories


def _story(cause: choosing.Cause, show_values: bool) -> str:
    root = cause.root
    rows = [
        {
            "Where": f"{event.file}:{event.line}",
            "When": _time(event.ts, "milliseconds"),
            digest.words_of(root.kind).branch.capitalize(): digest.actor(event, root),
            "Event": action(event, show_values),
            "Its part": event.note,
        }
        for event in root.evidence[:MOST_EVENTS]
    ]
    if len(root.evidence) > MOST_EVENTS:
        rows.append(
            dict.fromkeys(rows[0], "") | {"Where": f"… and {len(root.evidence) - MOST_EVENTS:,} more"}
        )
    lines = [f"- {_text(line)}" for line in digest.details(root)]
    lines += map(_consequence, cause.consequences)
    if left_out := cause.total - len(cause.consequences):
        lines.append(f"- … and {count(left_out, 'more consequence')}")
    return "\n\n".join(
        [
            f"### {root.rule}: {_text(digest.title(root))}",
            f"**{digest.standing(root)}** · {root.certainty} · `{root.id}`",
            _text(root.message),
            _table(rows),
            "\n".join(lines),
        ]
    )


def _consequence(finding: Finding) -> str:
    heading = f"**{digest.standing(finding)}** {finding.rule} (`{finding.id}`)"
    return f"- Leads to {heading} in {_text(digest.title(finding))}: {_text(finding.message)}"


def _time(ts: int | None, timespec: str) -> str:
    return "" if ts is None else clock(ts, timespec)


def _section(heading: str, items: Sequence[str]) -> list[str]:
    lines = _take_within((f"- {_text(item)}" for item in islice(items, MOST_ITEMS)), LIST_BYTES)
    if len(lines) < len(items):
        lines.append(f"- … and {len(items) - len(lines):,} more")
    return [f"### {heading}", "\n".join(lines)] if items else []


def _take_within(pieces: Iterable[str], budget: int) -> list[str]:
    """The first pieces that fit in so many bytes of UTF-8."""
    taken = []
    for piece in pieces:
        budget -= len(piece.encode()) + 1
        if budget < 0:
            break
        taken.append(piece)
    return taken


def _code_block(text: str) -> str:
    fence = "```" + max(re.findall("`+", text), key=len, default="")
    return f"{fence}\n{text}\n{fence}"


def _table(rows: list[dict[str, str]]) -> str:
    """Without the columns that are empty throughout."""
    header = [name for first in rows[:1] for name in first if any(row[name] for row in rows)]
    lines = [header, ["---"] * len(header), *([_text(row[name]) for name in header] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain(text).strip())


FORMAT = Format("markdown", (".md", ".markdown"), render, rb"## \S+ Audit: [a-z]+\r?\n")
