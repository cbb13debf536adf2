"""Logged text, times, events and problems, as any output writes them. No heavy imports."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from auditor.core.errors import Problem
from auditor.core.report import Evidence
from auditor.core.terminal import printable

_YEAR = 365 * 86_400 * 10**9


def plain(text: str, limit: int = 2000) -> str:
    """One printable line of bounded length, which is also valid in XML."""
    return printable(text if len(text) <= limit else text[:limit] + "…")


def clock(ts: int, timespec: str = "milliseconds") -> str:
    """`2026-03-02 04:10:07.250Z`. A time in 1970 was counted from the log's start: `7.250s`."""
    if 0 <= ts < _YEAR:
        return f"{ts / 1e9:,.3f}s"
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ts // 1000)
    return moment.isoformat(" ", timespec).replace("+00:00", "Z")


def action(event: Evidence, show_values: bool) -> str:
    """What an event did, such as `write stock v3 = 7`."""
    words = [event.op]
    if event.key is not None:
        words.append(event.key)
    if event.version is not None:
        words.append(f"v{event.version}" if isinstance(event.version, int) else f"@{event.version}")
    if show_values and event.value is not None:
        words.append(f"= {event.value}")
    return " ".join(plain(word, 200) for word in words)


def problem_lines(problems: Sequence[Problem], limit: int = 20) -> list[str]:
    lines = [printable(str(problem)) for problem in problems[:limit]]
    if len(problems) > limit:
        lines.append(f"… and {len(problems) - limit:,} more; `auditor validate` lists them")
    return lines
