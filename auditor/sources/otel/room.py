"""How the memory limit is shared out while spans are read."""

from auditor.config import Config
from auditor.config.memory import memory_limit
from auditor.sources.workers import cores

BASE_BYTES = 150 << 20
"""What the process takes before it reads anything."""
_WORKER_BYTES = 130 << 20
_DOCUMENT_GROWTH = 8
"""How many times its own size a document may take while it is parsed."""


class Room:
    """In bytes."""

    def __init__(self, config: Config) -> None:
        limit = memory_limit(config)
        budget = max(limit - BASE_BYTES, limit // 2)
        self.document = budget // _DOCUMENT_GROWTH
        self.run = budget // 2
        self.waiting = budget // 16 + 1
        """For each kind of thing that goes to disk past this size."""
        self.workers = max(1, min(config.jobs or cores(), budget // 3 // _WORKER_BYTES))
        self.task = budget // 8 // self.workers
        """Work that needs more is not done beside other work."""
        self.text = self.task // _DOCUMENT_GROWTH
        """The same, of JSON that is still to be parsed."""
