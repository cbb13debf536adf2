"""What a log must be told when it is only part of a scope. `auditor.engine.excerpts` makes these."""

from dataclasses import dataclass

from auditor.columns.arrays import Ints, Mask


@dataclass(frozen=True)
class Excerpt:
    """Columns by event. The events that it doesn't own are context, and what rules say of those is void."""

    moment: Ints
    """Its row in the whole scope."""
    position: Ints
    """Its place in its run."""
    cut: Ints
    """How the export cuts its run: a bit for each field of `Cut`."""
    owned: Mask
    in_graph: Mask
    """Enough is here to tell its conflict edges."""
    seeks_cycles: bool
    """Whether it owns whole components that may hold cycles. If not, it only gives its edges."""
