"""How much memory an audit may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from auditor.config.settings import Config
from auditor.config.units import byte_count
from auditor.core.errors import AuditorError

FIXED_BYTES = 450 << 20
"""The libraries, and the text that is being parsed."""
_FINDING_BYTES, _EVIDENCE_BYTES = 1000, 500
_ALWAYS_ALLOWED = 50 << 20
_SHARE = 0.75
_ASSUMED_BYTES = 8 << 30


class NoRoomError(AuditorError):
    """Things that must be held together don't fit."""


def memory_limit(config: Config) -> int:
    """The setting, else most of what the machine or its container has."""
    if config.memory_limit is not None:
        return byte_count(config.memory_limit)
    return int(_SHARE * min([_physical_memory(), *cgroup_limits(Path("/"))]))


def usable_memory(config: Config) -> int:
    """What the limit leaves for data."""
    limit = memory_limit(config)
    return max(limit - FIXED_BYTES, limit // 2)


def fits_in_memory(size: int, config: Config) -> bool:
    """Things that must be held together may take half of what the limit leaves."""
    return size < _ALWAYS_ALLOWED or 2 * size + FIXED_BYTES < memory_limit(config)


def require_memory(size: int, config: Config, what: str, otherwise: str) -> None:
    if not fits_in_memory(size, config):
        raise NoRoomError(
            f"{what} don't fit in the memory limit of {memory_limit(config) / 1e6:,.0f} MB. "
            f"Raise --memory-limit to over {(2 * size + FIXED_BYTES) // 10**6 + 1}MB, {otherwise}"
        )


def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        return _ASSUMED_BYTES


def cgroup_limits(root: Path) -> Iterator[int]:
    """The limits of this process's control group and of those above it, in version 2 or 1."""
    groups = root / "proc/self/cgroup"
    for entry in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = entry.split(":", 2)
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        if mount in controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())


class RoomForFindings:
    """The findings of a part are worded together. Past their share, refuse."""

    def __init__(self, config: Config) -> None:
        self._config, self._findings, self._bytes = config, 0, 0

    def take(self, findings: int, events: int) -> None:
        self._findings += findings
        self._bytes += findings * _FINDING_BYTES + events * _EVIDENCE_BYTES
        what = f"{self._findings:,} findings or more"
        require_memory(self._bytes, self._config, what, "or check fewer rules with --select")
