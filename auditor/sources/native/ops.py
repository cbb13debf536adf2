"""Reads the op of each record. A misspelt one is an error, and some unknown ones can't just be skipped."""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache, partial

import polars as pl

from auditor.config.settings import IGNORED_OP
from auditor.core.fields import fold
from auditor.core.report import Gap
from auditor.core.vocabulary import OP_NAMES
from auditor.events.table import OP
from auditor.sources.cells import KEY_LIST, NOT_TEXT, blank_out, given, in_turn, rows_where, translate
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.native.faults import Fault, how_to_add, misfit, quoted
from auditor.sources.native.layout import Layout

_NO_OP = ("", "null", "none", "nan", "n/a", "\\n")
_COMMON_WORDS = ("delete", "scan")
"""Ops that logs often have with another meaning, and that many other ops are close to."""

_LONGEST = 2 * max(map(len, OP_NAMES))
_OUTCOME = (
    r"(?:commit|roll(?:ed)?_?back|abort|discard|cancel|revert|und[oi]|abandon|reject|accept|merg|select|prun"
    r"|chos|choos|promot|finali[sz]|supersed|quarantin|diverg|compensat)[a-z]{0,5}|w[io]n|winner|los[et]r?"
)
_ENDING = (
    r"(?:end|finish|fail|succe|complet|approv|kill|terminat|stop|drop|clos|exit|crash|error|appl|confirm|pick"
    r"|timed?_?out|expir|den[iy])[a-z]{0,5}|done|ok"
)
_SUBJECT = r"(?:branch|attempt|plan|agent|worker|task|candidate|run|job|transaction|txn?|on)"
# `tool_end` and `llm_error` end something smaller than a branch.
_OUTCOME_LIKE = re.compile(rf"(?:^|_)(?:{_OUTCOME})(?:_|$)|^(?:{_SUBJECT}_)*(?:{_ENDING})(?:_{_SUBJECT})?$")

OP_LIKE = (
    r"""(?m)(?:[:=,;\t|] *\\?["']?|^)(?:[A-Za-z]+[._])?"""
    r"(?:get|put|set|(?i:read|write|update|upsert|insert|spawn|commit|rollback|abort))"
    r"""(?:\\?["']\s*[,;|}\r\n]|["']?(?:[,;\t|\r]|$| [a-z_]+=))"""
)
"""A pattern for a whole value, in JSON, CSV or logfmt, that a log of accesses would have as an op."""


class OpReader:
    def __init__(self, cells: pl.DataFrame, layout: Layout, found: ImportDiagnostics) -> None:
        self._cells = cells
        self._layout = layout
        self._found = found
        self._op_mapping = dict(layout.ops)
        self.faults: dict[int, Fault] = {}
        """By row."""

    def read(self) -> pl.Series:
        """Null where a record is no event of ours."""
        cells = given(self._cells, "op")

        def translated(cells: pl.Series) -> pl.Series:
            return translate(cells, lambda cell: op if (op := self._ours(cell)) in OP_NAMES else None, OP)

        exact = partial(pl.Series.cast, dtype=OP, strict=False)
        ops = translated(cells) if self._op_mapping else in_turn(cells, exact, translated)
        ops = self._without_keyless(ops)
        if ops.has_nulls():
            self._account_for(cells.fill_null(""), ops.is_null())
        return ops

    def _without_keyless(self, ops: pl.Series) -> pl.Series:
        """A `delete` or `scan` that names no key or branch is some other op of that name."""
        is_scan = ops == "scan"
        if not (is_common := is_scan | (ops == "delete")).any():
            return ops
        keys = given(self._cells, "key", keep_empty=True)
        lists_keys = given(self._cells, "value").str.contains(KEY_LIST).fill_null(False)
        has_key = (keys != "").fill_null(False) | (is_scan & (keys.is_not_null() | lists_keys))
        return blank_out(ops, is_common & ~(has_key & given(self._cells, "branch").is_not_null()))

    def _account_for(self, cells: pl.Series, unknown: pl.Series) -> None:
        has = {column: given(self._cells, column).is_not_null() for column in ("key", "branch")}
        tally = (
            pl.DataFrame({"op": cells, **has}).filter(unknown).group_by("op").agg(pl.len(), pl.all().sum())
        )
        faults = {}
        for cell, number, with_key, with_branch in tally.sort("op").iter_rows():
            ours, name = self._ours(cell), self._op_name(fold(cell))
            if ours == IGNORED_OP != fold(cell):
                self._found.skipped[f"ignored op {name}"] += number
            elif fault := self._fault_of_op(cell):
                faults[cell] = fault
            else:
                self._found.skipped[f"unknown op {name}"] += number
                if with_branch and not with_key and ours in _COMMON_WORDS:
                    self._drop(name, "have no key", with_branch, "Give each its key, or map the op")
                elif with_key:
                    self._drop(name, "have a key, so they may read or change it", with_key)
                elif with_branch and _looks_like_outcome(cell):
                    self._drop(name, "may tell how a branch ended", with_branch)
        self.faults = {row: faults[cell] for row, cell in rows_where(cells.is_in(list(faults)), cells)}

    def _drop(self, op: str, why: str, number: int, remedy: str = "Map the op to one of ours, or") -> None:
        fix = f'{remedy} to "{IGNORED_OP}" if it changes nothing, under [ops]'
        gap = Gap(f"Events with op {op} were not read, and {why}", fix, inconclusive=True)
        self._found.gaps[gap] += number

    def _ours(self, op: str) -> str:
        return self._op_mapping.get(fold(op), fold(op))

    def _op_name(self, cell: str) -> str:
        """What stands in place of an op may be a value that slipped, as in a row with a cell too few."""
        is_name = re.fullmatch(r"[\w .:/-]{1,40}", cell) and sum(map(str.isdigit, cell)) <= 2
        return quoted(cell) if is_name or self._layout.show_values else "(not a name)"

    def _fault_of_op(self, cell: str) -> Fault | None:
        op = fold(cell)
        if op in _NO_OP:
            fix = f"{how_to_add('op')}. auditor init proposes that"
            return f"this record has no {self._layout.path_of('op')}", fix
        if op.startswith(NOT_TEXT) or op.lstrip("-").isdecimal():
            fix = "Make it the name of an op, or map it under [ops]"
            return misfit(self._layout, "op", op, "a name"), fix
        if meant := _near_miss(op):
            fix = f'Write {meant}, or map it under [ops] to "{meant}" or to "{IGNORED_OP}"'
            return f"op {quoted(cell)} is not known, but is close to {meant}", fix
        return None


def _looks_like_outcome(op: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", op.strip()[:100]).lower()
    return _OUTCOME_LIKE.search(words) is not None


@lru_cache(maxsize=4096)
def _near_miss(op: str) -> str | None:
    """The op that a folded, unknown one was probably meant to be."""
    if len(op) > _LONGEST:
        return None
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", op))
    return next(
        (known for known in OP_NAMES if known not in _COMMON_WORDS and _resembles(letters, known)), None
    )


def _resembles(word: str, known: str) -> bool:
    if len(word) == len(known):
        wrong = sum(ours != theirs for ours, theirs in zip(known, word, strict=True))
        if wrong <= 1 or (wrong == 2 and sorted(word) == sorted(known)):
            return True
    # `end`, `block`, `thread` and `recall` mean something else; `commited` and `spawned` don't.
    needed = 0.8 if word[:1] == known[0] else 0.9
    matcher = SequenceMatcher(None, word, known)
    return matcher.real_quick_ratio() >= needed and matcher.ratio() >= needed
