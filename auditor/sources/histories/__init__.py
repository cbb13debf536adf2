"""Histories of database transactions, as Jepsen and the Plume and PolySI checkers save them."""

import re
from collections.abc import Iterator

from auditor.config import Config
from auditor.events.batch import Batch
from auditor.sources.histories.events import history_batch
from auditor.sources.histories.jepsen import read_jepsen
from auditor.sources.histories.plume import read_plume
from auditor.sources.histories.syntax import EDN, JSON
from auditor.sources.source import Input, Source

_EDN_START = re.compile(rb"(?:[\s,\[(]|;[^\n]*+|#[\w.:/-]++)*+\{[\s,]*:")
_JSON_START = re.compile(rb'[\s\[]*\{\s*"')
_JSON_OPERATION = re.compile(rb'"type"\s*:\s*"(?:invoke|ok|fail|info)"')
_JSON_TRANSACTION = re.compile(rb'"value"\s*:\s*\[\s*\[\s*"(?:r|w|append)"|"process"\s*:')
_NATIVE_FIELD = re.compile(rb'"(?:op|branch)"\s*:', re.IGNORECASE)
_PLUME_LINE = re.compile(rb"^[ \t]*[rw][ \t]*\([-\d, \t]+\)\s*$", re.IGNORECASE | re.MULTILINE)


def _is_edn(file: Input) -> bool:
    return file.suffix == ".edn" or bool(_EDN_START.match(file.head))


def _is_jepsen_json(file: Input) -> bool:
    head = file.head
    looks_right = _JSON_START.match(head) and _JSON_OPERATION.search(head) and _JSON_TRANSACTION.search(head)
    return bool(looks_right) and not _NATIVE_FIELD.search(head, 0, head.find(b"}") + 1)


def _is_plume(file: Input) -> bool:
    return bool(_PLUME_LINE.search(file.head[:1024]))


def _read_edn(file: Input, config: Config) -> Iterator[Batch]:
    yield history_batch(file, lambda text: read_jepsen(text, EDN, config))


def _read_json(file: Input, config: Config) -> Iterator[Batch]:
    yield history_batch(file, lambda text: read_jepsen(text, JSON, config))


def _read_plume(file: Input, config: Config) -> Iterator[Batch]:
    yield history_batch(file, lambda text: read_plume(text, config))


SOURCES = (
    Source("jepsen-edn", _is_edn, _read_edn, (".edn",), priority=10),
    Source("jepsen-json", _is_jepsen_json, _read_json, (".json",), priority=10),
    Source("plume-text", _is_plume, _read_plume, (".txt",), priority=10),
)
