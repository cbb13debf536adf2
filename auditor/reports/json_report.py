"""The JSON report: the same bytes for the same input."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from auditor.core.report import Report
from auditor.reports.formats import Context, Format

_BATCH = 100
_STAND_IN = re.compile(rb"(?<=\[)\n( +)null(?=\n)")


def render(report: Report, context: Context) -> Iterator[bytes]:
    """The long lists may be on disk, so they go a batch at a time into the text of the rest."""
    long_lists: list[Sequence[object]] = []

    def stand_ins(struct: object, *fields: str) -> dict[str, Any]:
        lists = {field: items for field in fields if (items := getattr(struct, field))}
        long_lists.extend(lists.values())
        return {field: [None] for field in lists}

    outline = replace(report, **stand_ins(report, "findings", "suspects", "suppressed"))
    if report.baseline:
        outline = replace(
            outline, baseline=replace(report.baseline, **stand_ins(report.baseline, "new", "known"))
        )
    opening, *rest = _STAND_IN.split(_indented(outline) + b"\n")
    yield opening
    for items, indent, after in zip(long_lists, rest[::2], rest[1::2], strict=True):
        yield from _members(iter(items), depth=len(indent) // 2)
        yield after


def _members(items: Iterator[object], depth: int) -> Iterator[bytes]:
    """What stands between the brackets of a list, indented by putting it in as many others."""
    comma, brackets = b"", depth * (depth + 1)
    while batch := list(islice(items, _BATCH)):
        for _ in range(depth - 1):
            batch = [batch]
        yield comma
        yield _indented(batch)[brackets - 1 : -brackets]
        comma = b","


def _indented(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2)


FORMAT = Format("json", (".json",), render, rb'(\xef\xbb\xbf)?\s*\{\s*"format":\s*\d+,\s*"verdict":')
