"""An explanation as text for a terminal, and its records to repair as CSV or JSON."""

import csv
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from auditor.core.report import Evidence
from auditor.core.terminal import printable
from auditor.reports.page import Page
from auditor.reports.phrases import action, clock

if TYPE_CHECKING:
    from auditor.postmortem.damage import Repair
    from auditor.postmortem.explanation import Explanation

_WIDEST_COLUMNS = (120, 30, 40, 60, 60)
_LONGEST_INLINE_VALUE = 36
# All that can move a cursor or reorder text. Tabs, form feeds and either kind of line ending can't hide any.
_CONTROLS = re.compile(r"\r(?!\n)|[\0-\b\v\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render_explanation(explanation: "Explanation", width: int, colour: bool) -> str:
    page = Page(width, colour)
    page.line((explanation.title, "bold"))
    events = [event for section in explanation.sections for event in section.events]
    days = {clock(event.ts).rpartition(" ")[0] for event in events if event.ts is not None}
    day = min(days) if len(days) == 1 else ""
    if day:
        page.line((f"  All times are on {day}.", "dim"))
    several_runs = len({event.run for event in events}) > 1

    def cells(event: Evidence) -> list[str]:
        time = "" if event.ts is None else clock(event.ts).removeprefix(day).lstrip()
        what = action(
            msgspec.structs.replace(event, op=explanation.verb(event)), show_values=_fits_inline(event)
        )
        return [f"{event.file}:{event.line}", time, event.run if several_runs else "", event.branch, what]

    columns = zip(*map(cells, events), strict=True)
    widths = [max(map(len, column)) for column in columns]
    widths = [min(width, most) for width, most in zip(widths, _WIDEST_COLUMNS, strict=False)]
    for section in explanation.sections:
        if section.heading:
            page.gap()
            page.paragraph(section.heading, style="bold")
        for sentence in section.sentences:
            page.paragraph(sentence, "  ")
        for event in section.events:
            padded = [
                f"{cell:{width}}  " * bool(width) for cell, width in zip(cells(event), widths, strict=True)
            ]
            page.line("  ", *zip(padded, ("cyan", "", "", "bold", ""), strict=True), (event.note, "dim"))
            if not _fits_inline(event):
                page.line(" " * (2 + len("".join(padded[:-1]))), f"= {event.value}")
    if not explanation.verbatim:
        return page.text()
    page.gap()
    if (harmless := without_controls(explanation.verbatim)) != explanation.verbatim:
        page.paragraph("Control characters are spelled out below. --patch keeps them.", style="dim")
    return f"{page.text()}\n{harmless}"


def without_controls(text: str) -> str:
    return _CONTROLS.sub(lambda control: printable(control[0]), text)


def repairs_as_json(repairs: Sequence["Repair"]) -> str:
    text = msgspec.json.format(msgspec.json.encode({"records_to_repair": _records(repairs)})).decode()
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text) + "\n"


def repairs_as_csv(repairs: Sequence["Repair"]) -> str:
    from auditor.postmortem.damage import Repair

    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(Repair.__struct_fields__)
    table.writerows(map(_spreadsheet_cell, record.values()) for record in _records(repairs))
    return text.getvalue()


def _records(repairs: Sequence["Repair"]) -> list[dict[str, object]]:
    return [
        msgspec.structs.asdict(each)
        | {"time": None if each.time is None else clock(each.time).replace(" ", "T")}
        for each in repairs
    ]


def _spreadsheet_cell(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running a formula, also where it parts cells at semicolons."""
    if isinstance(cell, str):
        return re.sub(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""", r"\1'", printable(cell))
    return str(cell).lower() if isinstance(cell, bool) else cell


def _fits_inline(event: Evidence) -> bool:
    return len(event.value or "") <= _LONGEST_INLINE_VALUE
