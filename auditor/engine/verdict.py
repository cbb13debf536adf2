"""From what was found to the report. Findings may be on disk, so each step reads them as a stream."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from auditor.config import Config
from auditor.config.memory import require_memory
from auditor.core.report import REPORT_FORMAT, Coverage, Finding, Report, Summary, Suppressed
from auditor.core.vocabulary import Verdict
from auditor.engine.baseline import Baseline, Comparer, Reach
from auditor.engine.coverage import coverage_of
from auditor.engine.gating import Suppressions, with_present_causes
from auditor.engine.outcome import Outcome
from auditor.engine.selection import enabled_rules
from auditor.engine.signatures import Signer, Totals
from auditor.engine.spools import FINDINGS, SUPPRESSED, SUSPECTS, Spool
from auditor.engine.window import ChosenRuns, Window
from auditor.events.trace import Trace

_FINDING_BYTES, _SIGNATURE_BYTES = 48, 3000
"""What stays in memory of each: a few hashes, and its totals."""


class Judge:
    """Making it checks the settings, so a mistake is refused before any log is read."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._rules = enabled_rules(config)
        self.window = Window.of(config)
        self._suppressions = Suppressions(config.suppress)
        self._baseline = None if config.baseline is None else Baseline(Path(config.baseline), config)

    def report(self, whole: Outcome, outcomes: Iterable[Outcome], trace: Trace) -> Report:
        """Each outcome is emptied: its findings and suspects go to spools, and the rest to `whole`."""
        config, signer = self._config, Signer(self._config.key_patterns)
        chosen = ChosenRuns(self.window, trace) if self.window else None
        found, suspects = Spool(FINDINGS, config), Spool(SUSPECTS, config)
        for outcome in map(chosen.narrow, outcomes) if chosen else outcomes:
            signer.sign_races(outcome.findings)
            found.extend(outcome.findings)
            suspects.extend(outcome.suspects)
            outcome.findings, outcome.suspects = [], []
            whole.add(outcome)
        tally = whole.tally
        if chosen:
            chosen.recount(tally)
        coverage = coverage_of(tally, self._rules)
        problems = trace.problems + sorted(whole.problems, key=attrgetter("file", "line", "cause"))

        set_aside = Spool(SUPPRESSED, config)
        findings = with_present_causes(self._kept(found.close(), signer, set_aside), config)
        suppressed = set_aside.close()
        totals, comparer = Totals(signer), Comparer(self._baseline, config) if self._baseline else None
        errors, counted = 0, set[tuple[str, bool]]()
        for finding in findings:
            totals.add(finding)
            errors += finding.severity == "error"
            if comparer is None or comparer.is_new(finding):
                counted.add((finding.severity, finding.undecided))
        signatures, comparison = totals.signatures(findings), None
        if comparer:
            rules = () if problems else _checked_in_full(coverage, tally.runs)
            comparison = comparer.comparison(
                suppressed, Reach(trace, rules, chosen.context if chosen else None)
            )
            signatures = comparer.marked(signatures)

        causes = sum(signature.causes for signature in signatures)
        return Report(
            format=REPORT_FORMAT,
            verdict="invalid" if problems else self._verdict(counted, coverage),
            isolation=config.isolation,
            fail_on=config.fail_on,
            summary=Summary(
                tally.runs, tally.events, errors, len(findings) - errors, causes, tally.start, tally.end
            ),
            signatures=signatures,
            findings=findings,
            suspects=suspects.close(),
            coverage=coverage,
            problems=problems,
            suppressed=suppressed,
            baseline=comparison,
            levels=sorted(whole.levels, key=attrgetter("run")),
        )

    def _kept(
        self, findings: Sequence[Finding], signer: Signer, suppressed: Spool[Suppressed]
    ) -> Iterator[Finding]:
        for place, finding in enumerate(findings):
            if place % 10_000 == 0:
                size = len(findings) * _FINDING_BYTES + len(signer.named) * _SIGNATURE_BYTES
                what = f"{len(findings):,} findings and their signatures"
                require_memory(size, self._config, what, "or join signatures with `key-patterns`")
            signer.sign(finding)
            if (reason := self._suppressions.reason_for(finding)) is None:
                yield finding
            else:
                suppressed.add(Suppressed(finding, reason))

    def _verdict(self, counted: set[tuple[str, bool]], coverage: Coverage) -> Verdict:
        """`counted` has the severity of each finding that counts, and whether it is undecided."""
        if any(severity in ("error", self._config.fail_on) for severity, _ in counted):
            return "violations"
        undecided = any(undecided for _, undecided in counted)
        return "inconclusive" if undecided or any(gap.inconclusive for gap in coverage.gaps) else "clean"


def _checked_in_full(coverage: Coverage, runs: int) -> set[str]:
    """A gap in a few of the runs, such as those that the export cuts, leaves the others to answer."""
    if any(gap.inconclusive for gap in coverage.gaps):
        return set()
    limited = {rule for gap in coverage.gaps if not 0 < 2 * gap.count < runs for rule in gap.rules}
    return set(coverage.checked) - limited
