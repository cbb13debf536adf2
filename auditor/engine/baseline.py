"""Compares an audit with an earlier report: what is new, what is known and what is gone."""

import codecs
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
import polars as pl
from msgspec.structs import replace

from auditor.config import Config
from auditor.config.memory import require_memory
from auditor.core.errors import AuditorError
from auditor.core.report import Comparison, Finding, Gone, Signature, Suppressed
from auditor.engine.hashes import Hashes
from auditor.engine.spools import IDS, Spool
from auditor.events.trace import Trace

Stored = TypeVar("Stored")


def read_report(path: Path, shape: type[Stored], what: str) -> Stored:
    """`shape` has only the fields that are needed, so that reports stored by any release keep opening."""
    fix = "Write one with `auditor check PATH --report FILE.json`"
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=shape)
    except OSError as error:
        raise AuditorError(f"{path}: {what} can't be read ({error.strerror}). {fix}") from error
    except (ValueError, RecursionError) as error:
        raise AuditorError(f"{path}: {what} is not a JSON report in UTF-8 ({error}). {fix}") from error


class _Known(msgspec.Struct, gc=False):
    id: str
    rule: str = ""
    severity: str = "error"
    run: str = ""
    branch: str | None = None
    key: str | None = None


class Carried(msgspec.Struct):
    """What a stored report took over from its own baseline."""

    unchecked: list[Signature] = []


class _Stored(msgspec.Struct):
    findings: list[_Known]
    signatures: list[Signature] = []
    baseline: Carried | None = None


@dataclass(frozen=True)
class Reach:
    """What an audit could have found. Nothing beyond it is called gone."""

    trace: Trace
    rules: Collection[str]
    """Those that were checked in full."""
    context: pl.Series | None
    """Runs that were read but aren't reported."""

    def has_run(self, run: str) -> bool:
        return run in self._runs

    def has_place_for(self, signature: Signature) -> bool:
        """Whether each of its roles ran, and keys of each of its patterns were touched."""
        return all(self._has("roles", role, r"[\W_]+") for role in signature.roles) and all(
            self._has("keys", pattern, r"[*?]+") for pattern in signature.keys
        )

    def _has(self, names: str, wanted: str, gaps: str) -> bool:
        words = ".*".join(map(pl.escape_regex, re.split(gaps, wanted)))
        return self._names[names].str.contains(f"(?s){words}").any()

    @cached_property
    def _runs(self) -> Hashes:
        return Hashes(self._names["runs"])

    @cached_property
    def _names(self) -> dict[str, pl.Series]:
        columns = {"runs": ("run",), "roles": ("branch", "agent"), "keys": ("key",)}
        found = {names: [pl.Series(dtype=pl.String)] for names in columns}
        is_context = self.context is not None and pl.col("run").cast(pl.String).is_in(self.context.implode())
        for part in self.trace.store.tables(["branch", "agent", "key"]):
            events = part.remove(is_context)
            for names, sources in columns.items():
                found[names] += [
                    events[source].unique().cast(pl.String) for source in sources if source in events
                ]
        return {names: pl.concat(pieces) for names, pieces in found.items()}


class Baseline:
    def __init__(self, path: Path, config: Config) -> None:
        with suppress(OSError):  # Reading it says what is wrong.
            smaller = "or keep the baseline as a .baseline.json, which is far smaller than a report"
            require_memory(path.stat().st_size, config, f"{path}: the baseline's findings", smaller)
        stored = read_report(path, _Stored, "the baseline")
        carried = stored.baseline.unchecked if stored.baseline else []
        self.signatures = {each.name: each for each in (*carried, *stored.signatures)}
        self.by_id = config.baseline_match == "id" or bool(stored.findings and not stored.signatures)
        examples = {each.example for each in self.signatures.values()}
        self.findings = {known.id: known for known in stored.findings if self.by_id or known.id in examples}


class Comparer:
    """Compares one audit with the baseline. Ask `is_new` of each finding in turn, and then for the rest."""

    def __init__(self, baseline: Baseline, config: Config) -> None:
        self._baseline = baseline
        self._new, self._known = Spool(IDS, config), Spool(IDS, config)
        self._new_signatures = set[str]()
        self._missing_signatures, self._missing_findings = dict(baseline.signatures), dict(baseline.findings)

    def is_new(self, finding: Finding) -> bool:
        baseline = self._baseline
        old = (
            baseline.findings.get(finding.id)
            if baseline.by_id
            else baseline.signatures.get(finding.signature)
        )
        # A warning never failed the job, so it is news when it becomes an error.
        is_new = old is None or (old.severity == "warning" and finding.severity == "error")
        if is_new:
            self._new_signatures.add(finding.signature)
        (self._new if is_new else self._known).add(finding.id)
        self._cross_off(finding)
        return is_new

    def comparison(self, suppressed: Iterable[Suppressed], reach: Reach) -> Comparison:
        for accepted in suppressed:
            self._cross_off(accepted.finding)
        new, known, gone, unchecked = self._new.close(), self._known.close(), list[Gone](), list[Signature]()
        for each in self._missing_signatures.values():
            if each.rule in reach.rules and reach.has_place_for(each):
                example = self._baseline.findings.get(each.example, _Known(each.example))
                gone.append(Gone(example.id, each.rule, example.run, example.branch, example.key, each.name))
            else:
                unchecked.append(each)
        if not self._baseline.by_id:
            return Comparison(new, known, gone, "signature", unchecked)

        gone = [
            Gone(each.id, each.rule, each.run, each.branch, each.key)
            for each in self._missing_findings.values()
            if each.rule in reach.rules and reach.has_run(each.run)
        ]
        return Comparison(new, known, gone, "id", unchecked, len(self._missing_findings) - len(gone))

    def marked(self, signatures: Sequence[Signature]) -> list[Signature]:
        """With their old counts, and those with a new finding first."""
        new = self._new_signatures
        counts = {name: old.findings for name, old in self._baseline.signatures.items()}
        marked = (
            replace(each, status="new" if each.name in new else "known", before=counts.get(each.name))
            for each in signatures
        )
        return sorted(marked, key=lambda each: each.status == "known")

    def _cross_off(self, finding: Finding) -> None:
        self._missing_signatures.pop(finding.signature, None)
        self._missing_findings.pop(finding.id, None)
