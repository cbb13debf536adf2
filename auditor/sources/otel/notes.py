"""What there is to say about one span. It goes with the span, so one that was exported twice counts once."""

import msgspec

from auditor.core.errors import Problem
from auditor.core.report import Gap


class Note(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    skipped: str | None = None
    gap: Gap | None = None
    problem: Problem | None = None
    loses_events: bool = False
    unless_shown: str | None = None
    """The note is void if some span of the export shows this."""
    if_shown: str | None = None
    """The note is void if none does."""
