"""The report for someone on call: the bugs, a story for each cause, then what was and wasn't checked."""

import os
from collections import Counter
from itertools import groupby

from msgspec.structs import replace

from auditor.core.report import Evidence, Finding, Report, Signature
from auditor.core.wording import count, listing
from auditor.reports import choosing, digest
from auditor.reports.formats import Context, Format
from auditor.reports.page import SEVERITY_STYLES, Page, Piece
from auditor.reports.phrases import action, clock, plain

_MOST_SIGNATURES = 15
_MOST_CAUSES = 8
_MOST_CONSEQUENCES = 4
_MOST_LINES = 12
_LONGEST_COMMAND = 100
_SET_IN_CI = ("CI", "TF_BUILD")
_STATUS_STYLES = {"new": "bold magenta", "known": "dim"}
_VERDICT_STYLES = {
    "clean": "bold green",
    "violations": "bold red",
    "invalid": "bold red",
    "inconclusive": "bold yellow",
}


def render(report: Report, context: Context) -> str:
    page = Page(context.width, context.colour)
    if report.summary.causes > 1 or report.baseline:
        _signatures(page, report)
    causes, left_out = choosing.causes_to_tell(report, _MOST_CAUSES)
    # A job's log is kept and shared, as the reports that get uploaded are.
    show_values = context.show_values or not any(map(os.environ.get, _SET_IN_CI))
    for cause in causes:
        _story(page, cause, show_values)
    if left_out:
        page.line((f"{len(causes)} of {len(causes) + left_out:,} causes are shown, as examples.", "bold"))
        page.line(("For all: --report findings.html. For one: auditor explain PATH --finding ID.", "dim"))
        page.gap()
    _accounts(page, report)
    _coverage(page, report)
    page.gap()
    page.paragraph(digest.headline(report), f"{report.verdict}: ", lead_style=_VERDICT_STYLES[report.verdict])
    return page.text()


def _signatures(page: Page, report: Report) -> None:
    tree = digest.signature_tree(report)
    if tree:
        page.line(("Signatures:", "bold"))
    for signature, following in tree[:_MOST_SIGNATURES]:
        page.line("  ", *_name(signature), (f"  [{signature.example}]", "dim"))
        page.paragraph(digest.extent(signature), "      ")
        for each in following[:_MOST_CONSEQUENCES]:
            was = "" if each.before is None else f", was {each.before:,}"
            page.line(("      leads to ", "dim"), *_name(each), f" ({each.findings:,}{was})")
        _more(page, len(following) - _MOST_CONSEQUENCES, "more signature", "      ")
    _more(page, len(tree) - _MOST_SIGNATURES, "more signature", "  ")
    page.gap()


def _name(signature: Signature) -> list[Piece]:
    status: list[Piece] = (
        [(f"{signature.status} ", _STATUS_STYLES[signature.status])] if signature.status else []
    )
    return [*status, (digest.standing(signature), SEVERITY_STYLES[signature.severity]), f" {signature.name}"]


def _story(page: Page, cause: choosing.Cause, show_values: bool) -> None:
    root = cause.root
    page.line(*_heading(root))
    page.paragraph(plain(root.message), "  ")
    _events(page, root, show_values)
    for finding in cause.consequences[:_MOST_CONSEQUENCES]:
        page.line(("  leads to ", "dim"), *_heading(finding))
        page.paragraph(plain(finding.message), "    ")
        if finding.evidence:
            event = digest.main_event(finding)
            page.line("      ", (f"{event.file}:{event.line}", "cyan"))
    _more(page, cause.total - _MOST_CONSEQUENCES, "more consequence", "  ")
    if affected := cause.affected:
        page.paragraph(affected, "  Also affected: ")
    page.paragraph(digest.remedy(root), "  Remedy: ")
    page.line(("  Signature: ", "bold"), root.signature)
    page.gap()


def _heading(finding: Finding) -> list[Piece]:
    certainty = "" if finding.certainty == "proven" else f" ({finding.certainty})"
    return [
        (f"{digest.standing(finding)} {finding.rule}{certainty}", SEVERITY_STYLES[finding.severity]),
        f"  {digest.title(finding)}  ",
        (f"[{finding.id}]", "dim"),
    ]


def _events(page: Page, finding: Finding, show_values: bool) -> None:
    events = [event if show_values else replace(event, value=None) for event in finding.evidence]
    # In a working tree, the value of an agent's spawn is its task, and that of other events a command.
    has_commands = finding.kind == "worktrees"
    if has_commands:
        for spawn in (event for event in events if event.op == "spawn"):
            task = f': "{plain(spawn.value, _LONGEST_COMMAND)}"' if spawn.value else ""
            page.line("    ", (spawn.branch, "bold"), f" {spawn.note}{task}")
        events = [replace(event, agent=None) for event in events if event.op != "spawn"]
    shown = events[:_MOST_LINES]
    times = ["" if event.ts is None else clock(event.ts) for event in shown]
    # A date that all the events share is said once.
    if len(days := {time[:11] for time in times if time}) == 1 and (day := days.pop()).endswith(" "):
        page.line((f"    on {day}(UTC)", "dim"))
        times = [time.removeprefix(day).removesuffix("Z") for time in times]
    cells = [
        (f"{event.file}:{event.line}", time, digest.actor(event, finding), _what(event, not has_commands))
        for event, time in zip(shown, times, strict=True)
    ]
    widths = [min(max(map(len, column)), 56) for column in zip(*cells, strict=True)]
    for event, row in zip(shown, cells, strict=True):
        place, when, who, what = (
            f"{cell:{width}}  " if width else "" for cell, width in zip(row, widths, strict=True)
        )
        page.line("    ", (place, "cyan"), (when, "dim"), (who, "bold"), what, (event.note, "dim"))
        if has_commands and event.value:
            page.line(f"      $ {plain(event.value, _LONGEST_COMMAND)}")
    _more(page, len(events) - len(shown), "more event", "    ")


def _what(event: Evidence, with_value: bool) -> str:
    value = f" = {plain(event.value, 30)}" if with_value and event.value is not None else ""
    return action(event, show_values=False) + value


def _more(page: Page, left_out: int, noun: str, indent: str) -> None:
    if left_out > 0:
        page.line((f"{indent}… and {count(left_out, noun)}", "dim"))


def _accounts(page: Page, report: Report) -> None:
    """Suspects, and the findings that were left out on purpose."""
    if report.suspects:
        words = digest.words_of(report.signatures[0].kind if report.signatures else "agents")
        total, runs = len(report.suspects), sum(1 for _ in groupby(each.run for each in report.suspects))
        if runs == 1:
            page.paragraph(choosing.first_of((each.branch for each in report.suspects), total), "Suspects: ")
        else:
            page.paragraph(f"{count(total, words.branch)} in {count(runs, words.run)}", "Suspects: ")
    if report.suppressed:
        reasons = Counter(each.reason for each in report.suppressed).most_common()
        page.paragraph(listing([f"{total:,} ({reason})" for reason, total in reasons]), "Suppressed: ")
    if report.baseline is not None:
        page.paragraph(f"{count(len(report.baseline.known), 'known finding')} not shown.", "Baseline: ")
        gone = digest.gone_notes(report)
        for note in gone[:_MOST_LINES]:
            page.line(("  gone ", "green"), note)
        _more(page, len(gone) - _MOST_LINES, "other", "  ")


def _coverage(page: Page, report: Report) -> None:
    checked, *notes = digest.coverage_notes(report)
    page.paragraph(checked, "Coverage: ")
    blocking = digest.blocking_gaps(report)
    for note in notes:
        page.paragraph(note, "  - ", "yellow" if note in blocking else "")
    for snippet in digest.snippets(report):
        page.gap()
        for line in snippet.split("\n"):
            page.line("    " + line)


_MARK = rb"(.*\n)?Coverage: Checked .*\n\n(clean|violations|invalid|inconclusive): [^\n]*\n( [^\n]*\n)*\Z"
FORMAT = Format("text", (".txt",), render, _MARK)
