"""Finds the run, moment and branches that a question is about, and answers it."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import chain

import numpy as np
import polars as pl

from auditor.advice.answers import Advice, BranchAdvice, Decisions
from auditor.advice.reconciliation import may_reconcile
from auditor.advice.rollback import may_roll_back
from auditor.advice.run_prefix import RunPrefix
from auditor.advice.speculation import PhantomPrice, should_speculate, speculations
from auditor.advice.statistics import measure
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NEVER, NONE, Ints, sort_order, where
from auditor.config import Config
from auditor.core.errors import AuditorError, Problem
from auditor.engine.derivation import derive_facts
from auditor.engine.evidence import evidence
from auditor.engine.scopes import scope_parts, scopes_of
from auditor.events.trace import Trace
from auditor.postmortem.lookup import names_in, too_large

MOST_BRANCHES = 20
"""How many branches are advised on when none is named."""


def advise(
    trace: Trace,
    config: Config,
    *,
    run: str | None = None,
    branch: str | None = None,
    at: int | str | None = None,
    into: str | None = None,
    can_undo: Sequence[str] = (),
    phantom_cost: float | None = None,
) -> Advice:
    """`at` is a `seq`, or `FILE:LINE`: the last event that the advice may know of."""
    problems = list(trace.problems)
    runs = names_in(trace, "run")
    if runs.is_empty():
        raise AuditorError("\n".join(map(str, problems)) or "the input has no events to advise on")
    if into is not None and branch is None:
        raise AuditorError("--into needs --branch, the branch that would be merged")
    refusals = [each for each in too_large(trace, config) if each not in problems]
    general = run is None and branch is None and at is None
    if run is None and len(runs) > 1:
        if not general:
            raise AuditorError(f"the input has {len(runs):,} runs. Name one with --run, such as {runs[0]!r}")
        problems += refusals
        fleet = measure(_agent_facts(scope_parts(trace, config), config, problems))
        return Advice(decisions=None, statistics=fleet, skipped=trace.skipped, problems=problems)

    run = str(runs[0 if run is None else _index("run", str(run), runs.to_list())])
    whole = next(_agent_facts([scopes_of(trace, config, [run])], config, problems), None)
    if whole is None or run not in whole.log.run_names:
        raise AuditorError("\n".join(map(str, problems + refusals)))
    last = whole.log.size - 1 if at is None else _event_at(whole, run, str(at))
    prefix = RunPrefix(whole, run, last)
    price = None
    if phantom_cost is not None:
        others = (part.filter(pl.col("run") != run) for part in scope_parts(trace, config))
        known = chain(others, [whole.log.events.head(last + 1).filter(run=run)])
        measured = measure(_agent_facts(known, config, []))
        price = PhantomPrice(measured.phantom_commits / max(measured.speculations, 1), phantom_cost)
    patterns = [can_undo] if isinstance(can_undo, str) else can_undo
    decisions = _decide(prefix, run, branch, into, patterns, price)
    statistics = measure([whole]) if general else None
    return Advice(decisions=decisions, statistics=statistics, skipped=trace.skipped, problems=problems)


def _agent_facts(
    parts: Iterable[pl.DataFrame], config: Config, problems: list[Problem]
) -> Iterator[AgentFacts]:
    for events in parts:
        built = derive_facts(events, config)
        problems += built.problems
        for facts in built.facts:
            if not isinstance(facts, AgentFacts):
                raise AuditorError(
                    f"run {facts.log.run_names[0]!r} is a database history or a checkpoint log, which has no "
                    "speculative branches to advise on. Use `auditor check`"
                )
            yield facts


def _index(what: str, name: str, names: list[str], when: str = "") -> int:
    if name not in names:
        close = get_close_matches(name, names[:10_000], n=1, cutoff=0) or names
        raise AuditorError(f"there is no {what} {name!r}{when}. Did you mean {close[0]!r}?")
    return names.index(name)


def _event_at(facts: AgentFacts, run: str, at: str) -> int:
    file, _, number = at.rpartition(":")
    own = facts.log.rows_of_run(facts.log.run_names.index(run))
    events = facts.log.events[own]
    if not number.removeprefix("-").isdecimal() or len(number) > 18:
        raise AuditorError(f"{at!r} is not a moment. Give a seq, or FILE:LINE")
    if file:
        files = [name for name in events["file"].unique() if f"/{name}".endswith(f"/{file}")]
        rows = (events["file"].is_in(files) & (events["line"] == int(number))).arg_true()
    else:
        rows = (events["seq"] == int(number)).arg_true()
    if len(rows) != 1:
        example = f"{events['file'][-1]}:{events['line'][-1]}"
        raise AuditorError(
            f"run {run!r} has {len(rows) or 'no'} events at {at}. "
            f"Give the seq of one, or its FILE:LINE, such as {example}"
        )
    return int(own[rows[0]])


def _decide(
    prefix: RunPrefix,
    run: str,
    branch: str | None,
    into: str | None,
    can_undo: Sequence[str],
    price: PhantomPrice | None,
) -> Decisions:
    branches = prefix.branches
    is_own = branches.run == prefix.log.run_names.index(run)
    real = where(is_own & (np.arange(branches.count) != prefix.branch[prefix.now]))
    home, left_out = NONE, 0
    if branch is None:
        asked = real[(branches.start[real] != NEVER) & ~branches.external[real]]
        left_out = max(len(asked) - MOST_BRANCHES, 0)
        # Those that still await a decision come first, then the most recently active.
        asked = asked[sort_order(branches.open[asked].astype(np.int8), branches.last[asked])][left_out:]
        asked = asked[sort_order(branches.start[asked])]
    else:
        names = branches.names(real)
        asked = real[[_index("branch", str(branch), names, " by then")]]
        home = NONE if into is None else int(real[_index("branch", str(into), names, " by then")])

    return Decisions(
        run=run,
        after=evidence(prefix.facts, np.array([prefix.now - 1]))[0],
        branches=[
            BranchAdvice(
                name, branches.fate(b), may_reconcile(prefix, b, home), may_roll_back(prefix, b, can_undo)
            )
            for b, name in zip(asked.tolist(), branches.names(asked), strict=True)
        ],
        branches_left_out=left_out,
        speculation=[should_speculate(prefix, siblings, price) for siblings in _rivals(prefix, asked, real)],
    )


def _rivals(prefix: RunPrefix, asked: Ints, real: Ints) -> Iterator[Ints]:
    groups = speculations(prefix.facts)
    for group in np.setdiff1d(groups[asked], [NONE]):
        siblings = real[groups[real] == group]
        if len(siblings) > 1:
            yield siblings[sort_order(prefix.branches.start[siblings])]
