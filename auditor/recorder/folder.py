"""Records the use of a folder of files."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import cached_property, partial
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import IO, Any, Self

from auditor.recorder.journal import now
from auditor.recorder.ledger import ABSENT, actor_for
from auditor.recorder.plain_paths import UNSEEN_FILES, watch
from auditor.recorder.recorder import Recorder
from auditor.recorder.searches import prefixes_of
from auditor.recorder.stores import ledger_of
from auditor.recorder.write import Write

_hasher = partial(blake2b, digest_size=12)
_HARMLESS = {"name", "stem", "suffix", "suffixes", "parts", "match", "is_dir", "mkdir", "rmdir", "chmod"}


class RecordedFolder:
    """A folder, or a path in it, that is used as a `pathlib.Path` is. A file's key is its path in the folder.

    `name` is what every process calls the folder: by default, its real path.
    """

    def __init__(self, recorder: Recorder, path: str | os.PathLike[str], *, name: str | None = None) -> None:
        self._recorder, self._name = recorder, name
        self._path = self._root = Path(path).resolve()
        self._ledger = ledger_of(self, recorder, name or str(self._root), exclusive=False)
        self._ledger.undo, self._ledger.knows_inserts = "explicit", True

    def __reduce__(self) -> tuple[object, ...]:
        return partial(RecordedFolder, name=self._name), (self._recorder, self._root), {"_path": self._path}

    def __truediv__(self, name: str | os.PathLike[str]) -> Self:
        return self._at(self._path / name)

    def joinpath(self, *names: str | os.PathLike[str]) -> Self:
        return self._at(self._path.joinpath(*names))

    def with_name(self, name: str) -> Self:
        return self._at(self._path.with_name(name))

    def with_suffix(self, suffix: str) -> Self:
        return self._at(self._path.with_suffix(suffix))

    @property
    def parent(self) -> Self:
        return self._at(self._path.parent)

    def relative_to(self, other: "RecordedFolder | str | os.PathLike[str]") -> Path:
        return self._path.relative_to(_plain(other))

    def read_bytes(self) -> bytes:
        began = now()
        try:
            data = self._path.read_bytes()
        except FileNotFoundError:
            self._read(ABSENT, began)
            raise
        self._read(_hasher(data).hexdigest(), began)
        return data

    def read_text(
        self, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> str:
        return io.TextIOWrapper(
            io.BytesIO(self.read_bytes()), io.text_encoding(encoding), errors, newline
        ).read()

    def write_bytes(self, data: bytes) -> int:
        with self._ledger.turn(self._key), self._write(_hasher(data).hexdigest()):
            return self._path.write_bytes(data)

    def write_text(
        self, data: str, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> int:
        encoded = io.BytesIO()
        with io.TextIOWrapper(
            encoded, io.text_encoding(encoding), errors, newline, write_through=True
        ) as text:
            written = text.write(data)
            self.write_bytes(encoded.getvalue())
        return written

    def open(self, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        began, created = now(), not self._path.exists()
        try:
            file = self._path.open(mode, *arguments, **options)
        except FileNotFoundError:
            if "r" in mode:
                self._read(ABSENT, began)
            raise
        if "r" not in mode or "+" in mode:
            return _OpenForWriting(file, self, mode, created)
        self._read(_contents_of(file), began)
        return file

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        began, created = now(), not self._path.exists()
        self._path.touch(mode, exist_ok)
        if created:
            self._write(_hasher().hexdigest(), created).done(began)

    def unlink(self, missing_ok: bool = False) -> None:
        began = now()
        try:
            with self._ledger.turn(self._key), self._write(ABSENT):
                self._path.unlink()
        except FileNotFoundError:
            self._read(ABSENT, began)
            if not missing_ok:
                raise

    def replace(self, target: "RecordedFolder | str | os.PathLike[str]") -> Self:
        return self._move("replace", target)

    def rename(self, target: "RecordedFolder | str | os.PathLike[str]") -> Self:
        return self._move("rename", target)

    def exists(self) -> bool:
        return self._path.is_dir() or self.is_file() or self._path.exists()

    def is_file(self) -> bool:
        began, found = now(), self._path.is_file()
        if found:
            self._ledger.log_read(actor_for(self._recorder), self._ledger.line("read", self._key))
        elif not self._path.is_dir():
            self._read(ABSENT, began)
        return found

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        """Its size and time tell of its contents, so this is a read."""
        self.is_file()
        return self._path.stat(follow_symlinks=follow_symlinks)

    def iterdir(self) -> Iterator[Self]:
        began, paths = now(), list(self._path.iterdir())
        if paths:
            return self._listed("*", paths, began)
        self._ledger.scan(self._recorder, self._prefix, {}, began)
        return iter(())

    def glob(self, pattern: str) -> Iterator[Self]:
        began = now()
        return self._listed(pattern, list(self._path.glob(pattern)), began)

    def rglob(self, pattern: str) -> Iterator[Self]:
        return self.glob(f"**/{pattern}")

    def __fspath__(self) -> str:
        """Whoever takes the plain path, as `open` and `shutil` do, can do anything unseen."""
        self._recorder.missed(UNSEEN_FILES)
        return str(self._path)

    def __getattr__(self, name: str) -> Any:
        if name not in _HARMLESS:
            raise AttributeError(f"a RecordedFolder has no {name!r}")
        return getattr(self._path, name)

    def as_posix(self) -> str:
        return Path(str(self)).as_posix()

    def __str__(self) -> str:
        watch(str(self._root), self._recorder)
        return str(self._path)

    def __repr__(self) -> str:
        return f"RecordedFolder({str(self._path)!r})"

    def __eq__(self, other: object) -> bool:
        return self._path == (other._path if isinstance(other, RecordedFolder) else other)

    def __lt__(self, other: "RecordedFolder") -> bool:
        return self._path < other._path

    def __hash__(self) -> int:
        return hash(self._path)

    def _at(self, path: Path) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _path=path)
        vars(other).pop("_key", None)
        return other

    @cached_property
    def _key(self) -> str:
        """One file has one key, by whichever link or `..` it is reached."""
        return Path(os.path.relpath(os.path.realpath(self._path), self._root)).as_posix()

    @property
    def _prefix(self) -> str:
        return "" if self._key == "." else f"{self._key}/"

    def _contents(self) -> object:
        if not self._path.is_file():
            return ABSENT
        with self._path.open("rb") as file:
            return _contents_of(file)

    def _read(self, contents: object, began: int) -> None:
        self._ledger.read(self._recorder, self._key, contents, began)

    def _listed(self, pattern: str, paths: list[Path], began: int) -> Iterator[Self]:
        prefix, question = self._prefix, self._ledger.question(self._prefix, {pattern: True}, began)
        keys = (prefix + path.relative_to(self._path).as_posix() for path in paths)
        self._ledger.listing(self._recorder, prefix, question, keys, partial(_finds, prefix, pattern))
        return map(self._at, paths)

    def _write(self, contents: object, created: bool = False) -> Write:
        """Only making or removing a file changes a listing."""
        changes = contents is ABSENT or created or not self._path.exists()
        listings = [
            self._ledger.questions.key(prefix, dict.fromkeys(patterns, True))
            for prefix, patterns in (self._ledger.questions.asked(prefixes_of(self._key)) if changes else ())
            if all(_finds(prefix, pattern, self._key) for pattern in patterns)
        ]
        return Write(
            self._ledger,
            actor_for(self._recorder),
            self._key,
            contents,
            questions=listings,
            changes_keys=changes,
        )

    def _move(self, method: str, target: "RecordedFolder | str | os.PathLike[str]") -> Self:
        moved = self._at(_plain(target).absolute())
        files = (
            [path for path in self._path.rglob("*") if path.is_file()]
            if self._path.is_dir()
            else [self._path]
        )
        with self._ledger.turn(moved._key), ExitStack() as writes:
            for path in files:
                old, new = self._at(path), self._at(moved._path / path.relative_to(self._path))
                if old._key != new._key:
                    writes.enter_context(old._write(ABSENT))
                    writes.enter_context(new._write(old._contents()))
            getattr(self._path, method)(moved._path)
        return moved


class _OpenForWriting:
    """A program may lock the file once it is open, and unlock it by closing it.

    So a read is logged when the program first reads, and a write before the file is closed.
    """

    def __init__(self, file: IO[Any], path: RecordedFolder, mode: str, created: bool) -> None:
        self._file, self._path, self._mode, self._created = file, path, mode, created
        self._actor = actor_for(path._recorder)
        self._is_unread, self._is_changed = "+" in mode and "w" not in mode, "w" in mode or created

    def write(self, data: Any) -> int:
        self._is_changed = True
        return self._file.write(data)

    def writelines(self, lines: Any) -> None:
        self._is_changed = True
        self._file.writelines(lines)

    def truncate(self, size: int | None = None) -> int:
        self._is_changed = True
        return self._file.truncate(size)

    def flush(self) -> None:
        self._file.flush()
        if "+" in self._mode:
            self._log_write()

    def close(self) -> None:
        try:
            if not self._file.closed:
                self._log_write()
        finally:
            self._file.close()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Any]:
        self._log_read()
        return iter(self._file)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("read") and name != "readable":
            self._log_read()
        # Whoever has the buffer or the descriptor of such a file is there to write.
        self._is_changed |= name == "buffer" or (name == "fileno" and "+" not in self._mode)
        return getattr(self._file, name)

    def _log_read(self) -> None:
        if self._is_unread and not self._is_changed:
            began = now()
            self._path._read(_contents_of(self._file), began)
        self._is_unread = False

    def _log_write(self) -> None:
        if self._is_changed:
            with self._path._ledger.turn(self._path._key):
                began, appends = now(), "a" in self._mode and "+" not in self._mode
                self._file.flush()
                write = self._path._write(self._path._contents(), self._created)
                write.actor, write.line.commutes = self._actor, "append" if appends else None
                write.done(began)
            self._is_changed = self._created = False


def _contents_of(file: IO[Any]) -> str:
    """By its descriptor, since its name may be another file's by now."""
    if not file.seekable():
        return ""
    with io.FileIO(file.fileno(), closefd=False) as raw:
        place = raw.tell()
        raw.seek(0)
        contents = file_digest(raw, _hasher).hexdigest()
        raw.seek(place)
    return contents


def _plain(path: "RecordedFolder | str | os.PathLike[str]") -> Path:
    return path._path if isinstance(path, RecordedFolder) else Path(path)


def _finds(prefix: str, pattern: str, key: str) -> bool:
    return _matches(key.removeprefix(prefix).split("/"), pattern.split("/"))


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return any(_matches(parts[start:], pattern[1:]) for start in range(len(parts) + 1))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
