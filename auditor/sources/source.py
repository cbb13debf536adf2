"""What a source is. A module of this package that defines `SOURCES` adds them to the product,
and so does an entry point of the group `auditor.sources`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Protocol

from auditor.config import Config
from auditor.events.batch import Batch


class Input(Protocol):
    """One file, standard input or URL."""

    @property
    def name(self) -> str:
        """What reports call it. A URL's password is never part of it."""

    @property
    def location(self) -> str:
        """The path or URL as it was given. It may hold a password."""

    @property
    def path(self) -> Path | None:
        """The file itself, if it is local and not compressed."""

    @property
    def suffix(self) -> str:
        """The name's ending in lower case, less any that tells of compression."""

    @property
    def run_name(self) -> str:
        """What to call a run that is only named after this file. No other input has the same."""

    @property
    def head(self) -> bytes:
        """The first 64 KiB, decompressed. Empty for a database URL."""

    def forget_head(self) -> None:
        """Free the head, which is kept once it has been read. Those of a large folder add up."""

    def open(self) -> BufferedReader:
        """The decompressed bytes from the start, with text as UTF-8 and no BOM.

        May raise `UnreadableError`.
        """


@dataclass(frozen=True)
class Source:
    name: str
    """Its `--input-format`."""
    recognises: Callable[[Input], bool]
    read: Callable[[Input, Config], Iterator[Batch]]
    """Yields events that conform to the table. Bad input is a batch's `problems`, not an exception."""
    suffixes: tuple[str, ...] = ()
    """Endings of the files that it gets if no source recognises them."""
    priority: int = 0
    """Higher goes first: an export that is also JSON must be recognised before plain JSON is."""
    read_together: Callable[[list[Input], Config], Iterator[Batch]] | None = None
    """Used in place of `read` by a format whose records only make sense with those of the other files."""
    independent_files: bool = False
    """`read_together` is only for speed, so a cluster may share out the files."""
    holds_events: Callable[[Input, Config], bool] = lambda file, config: True
    """Whether to take a recognised file from a folder. Not all JSON is a log."""
    companion: Callable[[Input], bool] = lambda file: False
    """Whether a file in a folder is one that this format's tools keep beside their logs."""
    repeats_calls_of: str | None = None
    """A source that tells of the same calls of tools. Beside its files, this one is given no mapped tools."""
