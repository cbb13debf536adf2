"""Finds what is wrong with a trace as input, without running the rules."""

from dataclasses import dataclass

import polars as pl

from auditor.config import Config
from auditor.core.errors import Problem
from auditor.core.progress import Progress
from auditor.engine.derivation import derive_facts
from auditor.engine.partitions import map_parts
from auditor.engine.scopes import survey_of
from auditor.events.trace import Trace


@dataclass
class Validation:
    problems: list[Problem]
    runs: int = 0
    events: int = 0


def validate(trace: Trace, config: Config, progress: Progress) -> Validation:
    whole = Validation(list(survey_of(trace, config).plan.problems))
    for part in map_parts(_validate_part, trace, config):
        whole.problems += part.problems
        whole.runs += part.runs
        whole.events += part.events
        progress("validating", whole.events, trace.height)
    whole.problems.sort(key=lambda problem: (problem.file, problem.line, problem.cause))
    return Validation(trace.problems + whole.problems, whole.runs, whole.events)


def _validate_part(events: pl.DataFrame, config: Config) -> Validation:
    built = derive_facts(events, config)
    runs = sum(facts.log.events["run"].n_unique() for facts in built.facts)
    return Validation(built.problems, runs, sum(facts.log.size for facts in built.facts))
