"""The functions that `auditor` exports."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from auditor.config import Config
from auditor.config.loading import load_config
from auditor.core.report import Report
from auditor.engine.audit import Audit
from auditor.engine.spools import gathered
from auditor.events.trace import Trace
from auditor.sources import loading

if TYPE_CHECKING:
    import networkx as nx
    import polars as pl
    import pyarrow as pa

    from auditor.advice.answers import Advice

Location = str | os.PathLike[str]
Logs = Union[Trace, Location, Iterable[Location], Iterable[Mapping[str, Any]], "pa.Table", "pl.DataFrame"]
"""A trace, one or more paths or URLs, events as dicts, an Arrow table, or a polars or pandas DataFrame."""
Settings = Config | Location | None
"""Settings, or the file that holds them. None looks for `auditor.toml`, then in `pyproject.toml`."""


def load(logs: Logs, config: Settings = None, **settings: object) -> Trace:
    """Read logs once, to use them several times. Bad records are in the trace's `problems`."""
    return _prepare(logs, load_config(config, **settings))


def audit(logs: Logs, config: Settings = None, **settings: object) -> Report:
    """Check logs against the rules. Keywords override settings: `audit(path, isolation="read-committed")`."""
    chosen = load_config(config, **settings)
    return gathered(Audit(chosen).of(_prepare(logs, chosen, digests=True)), chosen)


def causal_graph(
    logs: Logs,
    config: Settings = None,
    *,
    run: str | None = None,
    finding: str | None = None,
    **settings: object,
) -> "nx.DiGraph[int]":
    """A run's events and what caused each, or only those around the finding with this id."""
    from auditor.postmortem.graphs import graph_of

    chosen = load_config(config, **settings)
    return graph_of(_prepare(logs, chosen), chosen, run, finding)


def advise(
    logs: Logs,
    config: Settings = None,
    *,
    run: str | None = None,
    branch: str | None = None,
    at: int | str | None = None,
    into: str | None = None,
    can_undo: Sequence[str] = (),
    phantom_cost: float | None = None,
    **settings: object,
) -> "Advice":
    """What should have been done with a run's branches at a moment, or statistics over many runs."""
    from auditor.advice import advising

    chosen = load_config(config, **settings)
    return advising.advise(
        _prepare(logs, chosen, digests=True),
        chosen,
        run=run,
        branch=branch,
        at=at,
        into=into,
        can_undo=can_undo,
        phantom_cost=phantom_cost,
    )


def _prepare(logs: Logs, config: Config, digests: bool = False) -> Trace:
    return logs if isinstance(logs, Trace) else loading.load(logs, config, digests=digests)
