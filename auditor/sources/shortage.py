"""The words in which a reader refuses what must be held together and doesn't fit."""

from auditor.config import Config
from auditor.config.memory import FIXED_BYTES, memory_limit


def more_than_the_limit(config: Config) -> str:
    return f"more than the memory limit of {memory_limit(config) / 1e6:,.4g} MB"


def raise_the_limit(usable: int, fixed: int = FIXED_BYTES) -> str:
    """To one that leaves so many bytes for data. Of a small limit, half is left."""
    return f"Raise --memory-limit to {min(usable + fixed, 2 * usable) // 10**6 + 1}MB or more"
