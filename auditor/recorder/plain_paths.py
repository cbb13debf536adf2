"""Notices when a folder is used by its name, once a program has asked for that as text.

The text is mostly for a message, so asking is no gap. Python's audit events tell when it is used for more.
"""

import os
import sys
from contextlib import suppress
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from auditor.recorder.journal import lock
from auditor.recorder.recorder import Recorder

UNSEEN_FILES = "what was done to files through a plain path, and not through the RecordedFolder"

_USES = {"open", "sqlite3.connect"} | {
    f"os.{name}"
    for name in ("chdir", "link", "listdir", "remove", "rename", "scandir", "symlink", "truncate")
}
_COMMANDS = {"subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn", "os.system"}
_EVENTS = _USES | _COMMANDS
_watched = WeakValueDictionary[str, Recorder]()
_is_listening = False


def watch(folder: str, recorder: Recorder) -> None:
    global _is_listening
    with lock:
        _watched[os.path.join(folder, "")] = recorder  # noqa: PTH118
        if not _is_listening:
            _is_listening = True
            sys.addaudithook(_heard)


def _heard(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and _watched:
        # What a hook raises would fail the program's own call.
        with suppress(OSError, RuntimeError):
            for folder, recorder in list(_watched.items()):
                if _names(folder, event, arguments) and not _is_ours(sys._getframe(1)):
                    recorder.missed(UNSEEN_FILES)


def _names(folder: str, event: str, arguments: tuple[Any, ...]) -> bool:
    if event in _COMMANDS:
        return any(folder[:-1] in str(each) for each in arguments if not isinstance(each, dict))
    paths = arguments[:1] if event == "open" else arguments[:2]
    return any(
        (os.path.abspath(os.fsdecode(each)) + os.sep).startswith(folder)  # noqa: PTH100
        for each in paths
        if isinstance(each, str | bytes | os.PathLike)
    )


def _is_ours(frame: FrameType | None) -> bool:
    while frame and not frame.f_globals.get("__name__", "").startswith("auditor."):
        frame = frame.f_back
    return frame is not None
