"""Sets aside the findings that the settings accept."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from auditor.config import Config
from auditor.config.patterns import pattern_regex
from auditor.config.settings import Suppression
from auditor.core.errors import AuditorError
from auditor.core.report import Finding
from auditor.engine.hashes import Hashes
from auditor.engine.spools import FINDINGS, Spool

# A cycle has no branch or key of its own. Without any one of its branches or keys it would be no cycle.
_NAMES: dict[str, Callable[[Finding], Iterable[str | None]]] = {
    "rule": lambda finding: (finding.rule,),
    "signature": lambda finding: (finding.signature,),
    "id": lambda finding: (finding.id,),
    "run": lambda finding: (finding.run,),
    "branch": lambda finding: (
        {
            finding.branch,
            *(edge.source for edge in finding.cycle),
            *(each.branch for each in finding.evidence),
        }
        if finding.cycle
        else (finding.branch,)
    ),
    "key": lambda finding: (finding.key, *(edge.key for edge in finding.cycle)),
}


class Suppressions:
    """Make it before the audit starts, so that a bad suppression is refused at once."""

    def __init__(self, suppressions: Sequence[Suppression]) -> None:
        self._reasons = [(_matcher(each), each.reason) for each in suppressions]

    def reason_for(self, finding: Finding) -> str | None:
        for matches, reason in self._reasons:
            if matches(finding):
                return reason
        return None


def with_present_causes(findings: Iterable[Finding], config: Config) -> Sequence[Finding]:
    """Where a root cause is not among the findings, its first and most severe consequence takes its place."""
    spool, present, causes = Spool(FINDINGS, config), Hashes(), Hashes()
    for finding in findings:
        spool.add(finding)
        present.add(finding.id)
        if finding.id != finding.cause:
            causes.add(finding.cause)
    kept = spool.close()
    return kept if causes <= present else spool.extend(_with_heirs(kept, present)).close()


def _with_heirs(findings: Sequence[Finding], present: Hashes) -> Iterator[Finding]:
    # The causes and the ids of the orphans that are errors, and of the others.
    orphans = [(Hashes(), array("Q")) for _ in range(2)]
    for finding in findings:
        if finding.cause not in present:
            causes, ids = orphans[finding.severity != "error"]
            causes.add(finding.cause)
            ids.append(int(finding.id, 16))
    for finding in findings:
        heirs = (ids[at] for causes, ids in orphans if (at := causes.first_place(finding.cause)) is not None)
        yield finding if (heir := next(heirs, None)) is None else replace(finding, cause=f"{heir:016x}")


def _matcher(suppression: Suppression) -> Callable[[Finding], bool]:
    # The `*` in a signature is part of its name.
    tests = [
        (names, re.compile(re.escape(given) if field == "signature" else pattern_regex(given)).fullmatch)
        for field, names in _NAMES.items()
        if (given := getattr(suppression, field)) is not None
    ]
    if not suppression.reason.strip():
        raise AuditorError("a suppression has an empty reason. Say why its findings are accepted")
    if not tests:
        raise AuditorError(
            f"the suppression {suppression.reason!r} would hide every finding. "
            "Give it a signature, an id, a rule, a run, a branch or a key"
        )

    def matches(finding: Finding) -> bool:
        return all(any(map(fits, filter(None, names(finding)))) for names, fits in tests)

    return matches
