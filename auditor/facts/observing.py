"""The facts that follow from `source`, for the kinds of log that are sure of it."""

from typing import Protocol

import numpy as np

from auditor.columns.arrays import NEVER, Ints, Rows, filled
from auditor.core.lazy import lazy
from auditor.core.vocabulary import Op
from auditor.facts.log import Log
from auditor.facts.protocol import across_branches


class _Sourced(Protocol):
    @property
    def log(self) -> Log: ...

    @property
    def source(self) -> Rows: ...

    @property
    def branch(self) -> Ints: ...

    @property
    def observations(self) -> Rows: ...


class Observing:
    """A base for `Facts` that have `log`, `branch` and `source`."""

    @lazy
    def source_certainty(self: _Sourced) -> Ints:
        return np.zeros(self.log.size, np.int8)

    @lazy
    def observations(self: _Sourced) -> Rows:
        return across_branches(self.branch, self.source, self.log.rows(Op.READ))

    @lazy
    def observed(self: _Sourced) -> Rows:
        return self.source.take(self.observations)

    @lazy
    def undone_at(self: _Sourced) -> Rows:
        return filled(self.log.size, NEVER)
