"""Explains a key across runs: its versions, who saw each, which are tainted, and what to repair."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from auditor.columns.arrays import NEVER, NONE, Rows, changes, pick, sort_order, where
from auditor.columns.frames import integers
from auditor.core.report import Evidence
from auditor.core.vocabulary import Op
from auditor.core.wording import count
from auditor.engine.evidence import evidence
from auditor.engine.kinds import kind_of
from auditor.facts.protocol import Facts
from auditor.postmortem.annotations import annotated, fates, listed, outside, verb
from auditor.postmortem.damage import Damage, damage_to, version_order
from auditor.postmortem.explanation import Explanation, Section, left_out
from auditor.postmortem.outlines import finding_list

_LEAD_IN = 10
"""How many events a history that is cut short shows before its first tainted version."""


def explain_key(facts: Facts, rows: Rows, limit: int) -> Explanation:
    """`rows` are all the events on the key."""
    damage, records = damage_to(facts, rows), len(np.unique(facts.log.key[rows]))
    facts = damage.facts
    log, words = facts.log, kind_of(facts).words
    is_access = np.isin(log.op[rows], (Op.READ, Op.REBIND, Op.WRITE))
    sections = list(_versions(facts, rows[is_access], damage, limit)) if is_access.any() else []
    if len(np.unique(log.key[rows])) < records:
        doubt = "The log doesn't settle whether its runs share this key. Here they are taken to."
        sections.insert(0, Section("", [doubt]))
    sections += listed("Other events" if sections else "Its events", facts, rows[~is_access], limit)
    scans = np.setdiff1d(facts.observations[np.isin(facts.observed, rows)], rows)
    sections += listed("Scans that saw it", facts, scans, limit)
    sections += finding_list([damage.findings[place] for place in damage.concerning], limit)
    if len(damage.concerning):
        sections += _repairs(facts, damage, limit)
    sections += listed("Calls that followed, and were not undone", facts, damage.escaped, limit)
    runs = len(np.unique(log.run[rows]))
    place = count(runs, words.run) if runs > 1 else f"{words.run} {log.text('run', rows[:1])[0]}"
    return Explanation(f"{words.key} {log.text('key', rows[:1])[0]} in {place}", sections, verb(facts))


def _versions(facts: Facts, accesses: Rows, damage: Damage, limit: int) -> Iterator[Section]:
    log, words = facts.log, kind_of(facts).words
    is_write = log.op[accesses] == Op.WRITE
    records, firsts, record = np.unique(log.key[accesses], return_index=True, return_inverse=True)
    began = integers(log.events["ts"].gather(accesses[firsts]))
    version = (np.argsort(sort_order(began))[record], *version_order(facts, accesses))
    order = sort_order(*version, (~is_write).view(np.int8))

    totals = f"{count(int(is_write.sum()), words.write)} and {count(int((~is_write).sum()), 'read')}"
    doubt = " as far as reads show it" if kind_of(facts).name == "histories" else ""
    apart = f" It stands for {len(records):,} separate records here." if len(records) > 1 else ""
    yield Section("", [f"{totals}, in the order of its versions{doubt}.{apart}"])

    # Of a long history, show where it first went wrong, or else how it ends.
    tainted = where((is_write & (damage.tainted_by[accesses] != NONE))[order])
    trouble = tainted[0] - min(_LEAD_IN, limit // 2) if len(tainted) else len(order)
    skipped = max(min(int(trouble), len(order) - limit), 0)
    if skipped:
        yield Section("", [f"{count(skipped, 'earlier event')} left out. --limit shows more."])
    order = order[skipped:][:limit]
    rows = accesses[order]
    events, stores = _with_fates(facts, rows), log.text("store", rows)
    beyond = outside(facts, rows)
    several_runs = (log.run[accesses] != log.run[accesses[0]]).any()
    for start, end in pairwise([*where(changes(*(column[order] for column in version))), len(rows)]):
        first, place = events[start], damage.tainted_by[rows[start]]
        heading = _heading(first, is_write[order[start]], facts.source[rows[start]] != NEVER, beyond[start])
        if several_runs and (is_write[order[start]] or len(records) > 1):
            heading += f", in {words.run} {first.run}"
        if stores[start]:
            heading += f", in store {stores[start]}"
        if is_write[order[start]] and place != NONE:
            finding = damage.findings[place]
            # Work that another undid was sound.
            undoer = pick(facts.branch, facts.undone_at[rows[start : start + 1]])[0]
            harm = "TAINTED by" if undoer in (NONE, facts.branch[rows[start]]) else "LOST to"
            heading += f": {'possibly ' * finding.undecided}{harm} {finding.rule} [{finding.id}]"
        yield Section(heading, events=events[start:end])
    yield from left_out(len(accesses) - skipped, limit, "event")


def _with_fates(facts: Facts, rows: Rows) -> list[Evidence]:
    """The heading already says whom a read saw, so only a write keeps its remark."""
    told = zip(annotated(facts, rows), fates(facts, facts.branch[rows]), facts.log.op[rows], strict=True)
    events = []
    for event, fate, op in told:
        notes = (fate and f"{event.branch} is {fate}", event.note if op == Op.WRITE else "")
        events.append(replace(event, note="; ".join(filter(None, notes))))
    return events


def _heading(first: Evidence, is_write: bool, written: bool, beyond: str) -> str:
    name = "An unnumbered version" if first.version is None else f"Version {first.version}"
    if is_write:
        return f"{name}, {'a deletion ' * (first.op == 'delete')}by {first.branch}"
    if written:
        return f"{name}, continued"
    return "The initial state" if first.version is None else f"{name}, from {beyond}"


def _repairs(facts: Facts, damage: Damage, limit: int) -> list[Section]:
    events = []
    for event, repair in zip(evidence(facts, damage.first_writes[:limit]), damage.repairs, strict=False):
        more = f", with {count(repair.tainted_writes - 1, 'later write')}" * (repair.tainted_writes > 1)
        since = "; since overwritten" * repair.overwritten
        events.append(replace(event, note=f"tainted by [{repair.finding}]{more}{since}"))
    heading = f"To repair: {count(len(damage.repairs), 'record')}, each from this write on"
    if not events:
        nothing = "Nothing: no tainted version of it stands, and nothing that was written from one."
        return [Section("To repair", [nothing])]
    return [Section(heading, events=events), *left_out(len(damage.repairs), limit, "record")]
