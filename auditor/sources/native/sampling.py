"""The first records of a file as they were written, before any field is looked for."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from auditor.config import Config
from auditor.sources.inputs import UnreadableError
from auditor.sources.native import columnar
from auditor.sources.native.chunks import decoded
from auditor.sources.native.dialect import SEPARATORS
from auditor.sources.native.json_files import document_records
from auditor.sources.native.records import BadRecordError, parse_record
from auditor.sources.native.shipping import WRAPPERS
from auditor.sources.source import Input

_SAMPLE_BYTES = 8 << 20


def sample_records(file: Input, source_name: str, most: int) -> list[dict[str, Any]]:
    """Bad records are left out, and a damaged file gives what comes before the damage."""
    sample: list[dict[str, Any]] = []
    if source_name in ("parquet", "arrow"):
        for table in columnar.tables(file, lambda names: names, source_name, Config()):
            if len(sample) >= most:
                break
            sample += columnar.as_dicts(table, most - len(sample))
        return sample
    with suppress(UnreadableError, csv.Error):
        sample.extend(islice(_rows(file) if source_name in ("csv", "tsv") else _objects(file), most))
    return sample


def _objects(file: Input) -> Iterator[dict[str, Any]]:
    for record in document_records(file):
        if found := _innermost(decoded(record.text)):
            yield found


def _innermost(text: object) -> dict[str, Any] | None:
    if not isinstance(text, str) or not (start := re.search(r'\{\s*"', text)):
        return None
    try:
        record = dict(parse_record(text[start.start() : text.rfind("}") + 1]))
    except BadRecordError:
        return None
    return next(filter(None, (_innermost(record.get(name)) for name in WRAPPERS)), record)


def _rows(file: Input) -> Iterator[dict[str, Any]]:
    """The header is the first row that is as wide as most, by the separator that gives the widest."""

    def usual_width(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines[:100], delimiter=separator) if row)
        return max(widths, key=lambda width: (widths[width], width), default=0)

    with file.open() as stream:
        lines = [decoded(line) or "" for line in b"".join(stream.readlines(_SAMPLE_BYTES)).splitlines(True)]
    separator = max(SEPARATORS, key=usual_width)
    width = usual_width(separator)
    rows = (row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(row) == width)
    header = next((row for row in rows if sum(map(bool, row)) > width // 2), [])
    for row in rows:
        yield {name.strip(): cell for name, cell in zip(header, row, strict=True) if cell}
