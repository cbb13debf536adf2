"""What the reports have in common: their sentences, and how they order and fold findings."""

from collections import Counter
from collections.abc import Iterable

from auditor.core.report import Evidence, Finding, Gap, Gone, Levels, Report, Signature
from auditor.core.wording import count, listing
from auditor.engine.kinds import KINDS, all_rules
from auditor.reports.choosing import undecided
from auditor.reports.phrases import action, clock, plain
from auditor.rules.kind import Words
from auditor.rules.rule import Rule

_MOST_HISTORIES = 100
_MOST_UNDECIDED = 20
MOST_EVENTS = 100
"""Of one finding. It is also the most locations that GitHub shows for an alert."""


def signature_tree(report: Report) -> list[tuple[Signature, list[Signature]]]:
    """Each signature with those that only follow from it. A new one is never put under a known one."""
    tree = {each.name: (each, list[Signature]()) for each in report.signatures}
    for each in report.signatures:
        if each.follows in tree and (each.status, tree[each.follows][0].status) != ("new", "known"):
            tree[each.follows][1].append(tree.pop(each.name)[0])
    return list(tree.values())


def words_of(kind: str) -> Words:
    return KINDS[kind].words


def rule_of(finding: Finding | Signature) -> Rule:
    """In the words of the kind of log that it was found in."""
    return all_rules(finding.kind)[finding.rule]


def headline(report: Report) -> str:
    """The verdict and what it rests on, in a sentence or two."""
    summary = report.summary
    found = f"{count(summary.errors, 'error')} and {count(summary.warnings, 'warning')}"
    if summary.causes:
        leading = sum(signature.causes > 0 for signature in report.signatures)
        of_kinds = f" with {count(leading, 'signature')}" if leading < summary.causes else ""
        found = f"{count(summary.causes, 'cause')}{of_kinds} ({found})"
    found += f" in {count(summary.events, 'event')} of {count(summary.runs, 'run')}"
    if (baseline := report.baseline) is not None:
        new = count(len(baseline.new), "new finding")
        if baseline.match == "signature":
            new = count(sum(signature.status == "new" for signature in report.signatures), "new signature")
        found += f"; {new} and {len(baseline.gone):,} gone since the baseline"
    if report.suppressed:
        found += f"; {len(report.suppressed):,} suppressed"
    return f"{_caveat(report)}{found}."


def _caveat(report: Report) -> str:
    if report.verdict == "invalid":
        return "Some input is bad and was not audited. "
    if report.verdict != "inconclusive":
        return ""
    caveat = "" if report.is_complete else "The input is not enough to prove the runs clean. "
    if unsettled := undecided(report):
        rules = listing(list(dict.fromkeys(finding.rule for finding, _ in unsettled)), 3)
        errors = count(sum(total for _, total in unsettled), "possible error")
        caveat += f"The log can't settle {errors} ({rules}). "
    return caveat


def why_inconclusive(report: Report) -> list[str]:
    return blocking_gaps(report) + [
        f"Undecided: {first.signature} ({count(total, 'possible error')}). {first.message}"
        for first, total in sorted(undecided(report), key=lambda each: -each[1])[:_MOST_UNDECIDED]
    ]


def blocking_gaps(report: Report) -> list[str]:
    return [_gap_note(gap) for gap in report.coverage.gaps if gap.inconclusive]


def snippets(report: Report) -> list[str]:
    """What the fixes of gaps give to paste, such as a starter configuration: all but their first lines."""
    fixes = (gap.fix.split("\n")[1:] for gap in report.coverage.gaps)
    return ["\n".join(map(plain, lines)) for lines in fixes if lines]


def coverage_notes(report: Report) -> list[str]:
    """What was checked and what wasn't, a sentence each."""
    coverage = report.coverage
    # A kind of log that has no cycles, such as a working tree, has no use for a level.
    has_level = "non-serializable" in (*coverage.checked, *coverage.unanswered, *coverage.disabled)
    level = f", at isolation level {report.isolation}" if has_level else ""
    notes = [f"Checked {count(len(coverage.checked), 'rule')}{level}."]
    if not coverage.checked:
        notes.append("Nothing in this input could answer any rule that is on.")
    elif coverage.unanswered:
        notes.append(f"Nothing in this input could answer: {', '.join(coverage.unanswered)}.")
    if coverage.disabled:
        notes.append(f"Switched off: {', '.join(coverage.disabled)}.")
    notes += map(_gap_note, coverage.gaps)
    notes += [f"Skipped {total:,}: {why}." for why, total in coverage.skipped.items()]
    notes += _baseline_notes(report)
    return notes + [note for levels in report.levels[:_MOST_HISTORIES] if (note := _levels_note(levels))]


def _gap_note(gap: Gap) -> str:
    times = f" ({gap.count:,})" if gap.count else ""
    concerns = f", which limits {listing(gap.rules)}" if gap.rules else ""
    fix = gap.fix.split("\n")[0].rstrip(".:")
    return f"{gap.missing[:1].upper()}{gap.missing[1:].rstrip('.')}{times}{concerns}. {fix}."


def _baseline_notes(report: Report) -> list[str]:
    if (baseline := report.baseline) is None:
        return []
    if baseline.match == "signature":
        names = listing([signature.name for signature in baseline.unchecked], 3)
        return [f"Known, and not called gone as this input couldn't show them: {names}."] if names else []
    notes = [
        "The baseline is matched by id, so a known bug in a new run is new. "
        "A baseline that is written now can be matched by signature."
    ]
    if baseline.unchecked_ids:
        unchecked = count(baseline.unchecked_ids, "finding")
        notes.append(f"Not called gone, as this input couldn't show them: {unchecked} of the baseline.")
    return notes


def _levels_note(levels: Levels) -> str:
    shown = [
        f"{verb} {listing(each)}"
        for verb, each in (("meets", levels.strongest_met), ("breaks", levels.weakest_broken))
        if each
    ]
    return f"History {levels.run} {'; it '.join(shown)}." if shown else ""


def gone_notes(report: Report) -> list[str]:
    gone = report.baseline.gone if report.baseline else []
    return [old.signature or f"{old.rule}: {title(old)} ({old.id})" for old in gone]


def suppression_notes(report: Report) -> list[str]:
    totals = Counter((each.finding.rule, each.reason) for each in report.suppressed)
    return [f"{rule} ({total:,}): {reason}" for (rule, reason), total in totals.items()]


def standing(each: Finding | Signature) -> str:
    """`error`, `undecided` or `warning`."""
    return "undecided" if each.undecided else each.severity


def extent(signature: Signature) -> str:
    """`12 findings (was 9) in 11 runs on 3 records, from … to …`."""
    text = count(signature.findings, "finding")
    if signature.before is not None:
        text += f" (was {signature.before:,})"
    text += f" in {count(signature.runs, words_of(signature.kind).run)}"
    if signature.records:
        text += f" on {count(signature.records, 'record')}"
    if signature.first_seen is None or signature.last_seen is None:
        return text
    first, last = (clock(ts, "seconds") for ts in (signature.first_seen, signature.last_seen))
    return f"{text}, at {first}" if first == last else f"{text}, from {first} to {last}"


def signature_notes(signatures: Iterable[Signature]) -> list[str]:
    return [
        f"{' '.join(filter(None, (each.status, standing(each))))} {each.name}: {extent(each)}."
        for each in signatures
    ]


def main_event(finding: Finding) -> Evidence:
    """The line to point at: where the finding's branch last touched its key."""
    return max(
        reversed(finding.evidence),
        key=lambda event: (
            event.run == finding.run,
            event.branch == finding.branch,
            event.key == finding.key,
        ),
    )


def title(finding: Finding | Gone) -> str:
    words = words_of(finding.kind if isinstance(finding, Finding) else "agents")
    names = ((words.run, finding.run), (words.branch, finding.branch), (words.key, finding.key))
    return ", ".join(f"{word} {plain(name, 100)}" for word, name in names if name is not None)


def actor(event: Evidence, finding: Finding) -> str:
    """An event's branch, with its agent, and its run where that isn't the finding's."""
    who = plain(event.branch, 200)
    if event.agent is not None and not event.branch.startswith(event.agent):
        who += f" ({plain(event.agent, 100)})"
    if event.run != finding.run:
        who += f" in {words_of(finding.kind).run} {plain(event.run, 100)}"
    return who


def event_line(event: Evidence, finding: Finding, show_values: bool) -> str:
    """When, who and what."""
    when = "" if event.ts is None else f"{clock(event.ts)} "
    return f"{when}{actor(event, finding)} {action(event, show_values)}"


def details(finding: Finding) -> list[str]:
    """What follows a finding's message: its cycle, whom it affects, its remedy and its signature."""
    lines = [
        f"{edge.source} before {edge.target} ({edge.kind}): {edge.because}"
        for edge in finding.cycle[:MOST_EVENTS]
    ]
    if len(finding.cycle) > MOST_EVENTS:
        lines.append(f"… and {count(len(finding.cycle) - MOST_EVENTS, 'more edge')}")
    if finding.anomaly is not None:
        lines.append(f"Anomaly: {finding.anomaly}")
    if finding.affected:
        lines.append(f"Also affected: {listing(finding.affected)}")
    if finding.cause != finding.id:
        lines.append(f"Follows from finding {finding.cause}")
    lines += [f"Remedy: {remedy(finding)}", f"Signature: {finding.signature}"]
    return [plain(line) for line in lines]


def remedy(finding: Finding) -> str:
    return f"{finding.remedy}. {rule_of(finding).fix}"
