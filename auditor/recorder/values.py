"""What is logged of a value. Equal values give equal text, in any process and through any store."""

import os
import re
from collections import deque
from collections.abc import Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from hashlib import blake2b
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any
from uuid import UUID

import msgspec

_LARGE_ARRAY = 1 << 16
"""From this many bytes on, an array is taken for its bytes, and no longer equals the list of its elements."""
PROCESS_SECRET = os.urandom(16)
"""Keys the digests that no other process needs to match, so that no value can be guessed from them."""


def digest(text: bytes, secret: bytes = b"") -> str:
    return "b2:" + blake2b(secret + text, digest_size=12).hexdigest()


def in_full(text: bytes, secret: bytes = b"") -> object:
    """In a trace, null means that no value was logged."""
    return {"auditor": "none"} if text == b"null" else msgspec.Raw(text)


def canonical(value: object) -> bytes:
    """The value as JSON, with one spelling for each number and time."""
    try:
        try:
            text = _encode(value)
        except (TypeError, ValueError, RecursionError):
            text = _encode(_rebuilt(value, {}))
    except Exception:
        # A value whose own methods fail is no reason to break the program that is being recorded.
        text = _encode(type(value).__qualname__)
    return (
        _SPELLINGS.sub(_respelled, text)
        if _HAS_FRACTION_OR_TIME(text) and _MAY_HAVE_SPELLINGS(text)
        else text
    )


def _plain(value: Any) -> object:
    """For what JSON has no form of. A `repr` won't do: it may hold an address, or leave out the middle."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type | ModuleType | FunctionType):
        return value.__name__
    for kind in (str, int, float, bytes):
        if isinstance(value, kind):
            return kind.__getnewargs__(value)[0]  # type: ignore[arg-type]
    if isinstance(value, Set):
        return set(value)
    if isinstance(value, deque):
        return list(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if hasattr(value, "tobytes") and getattr(value, "nbytes", 0) >= _LARGE_ARRAY and value.dtype.kind != "O":
        return [value.shape, str(value.dtype), digest(value.tobytes())]
    for method in ("tolist", "to_list", "to_pylist", "to_dict"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    if fields := getattr(value, "__dict__", None):
        # That of a mapped object leads to its session, and to all else that this holds.
        return {name: each for name, each in fields.items() if name != "_sa_instance_state"}
    if isinstance(value, PurePath):
        return str(value)
    return value.__getstate__() or _ADDRESS.sub("", repr(value))


def _rebuilt(value: Any, seen: dict[int, object], above: frozenset[int] = frozenset()) -> object:
    """Without what the encoder refuses: keys that aren't text, unsortable sets, loops and lone surrogates."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if value is None or type(value) in _SCALARS:
        return value
    # Once it is known to loop, each part is told once: the paths through a web of objects are too many.
    if id(value) in above or (_LOOPS in seen and id(value) in seen):
        seen[_LOOPS] = True
        return "..."
    seen[id(value)] = value
    part = partial(_rebuilt, seen=seen, above=above | {id(value)})
    if isinstance(value, Mapping):
        return {_member_name(part(key)): part(each) for key, each in value.items()}
    if isinstance(value, Set):
        return sorted(map(part, value), key=_encode)
    return [*map(part, value)] if isinstance(value, list | tuple) else part(_plain(value))


def _member_name(key: object) -> str:
    return key if isinstance(key, str) else _encode(key).decode()


def _respelled(match: re.Match[bytes]) -> bytes:
    try:
        if number := match["number"] or match["decimal"]:
            plain = f"{Decimal(number.decode()):zf}"
            return (plain.rstrip("0").rstrip(".") if "." in plain else plain).encode()
        if moment := match["time"]:
            local = datetime.fromisoformat(moment.decode())
            return (
                b'"%bZ"'
                % (local - (local.utcoffset() or timedelta())).replace(tzinfo=None).isoformat().encode()
            )
    except (ValueError, OverflowError):
        pass
    return match[0]


_SCALARS = (bool, int, float, Decimal, bytes, bytearray, datetime, date, time, timedelta, UUID)
_LOOPS = 0
_ADDRESS = re.compile(r" at 0x\w+")
_encode = msgspec.json.Encoder(enc_hook=_plain, order="sorted", decimal_format="number").encode
# Two quick looks, each finer than the last, spare most values the slow substitution.
_HAS_FRACTION_OR_TIME = re.compile(rb"[0-9][.:eE]").search
_MAY_HAVE_SPELLINGS = re.compile(rb"\.\d*0(?!\d)|:\d\d:\d\d|\d[eE][-+]?\d+(?![^,\]}])|\"-?\d+\.\d+\"").search
# Stores hand a Decimal or a datetime back as text. Any other text is matched only to be passed over.
_SPELLINGS = re.compile(
    rb'"(?:(?P<decimal>-?(?:0|[1-9]\d*)\.\d+)"(?!:)'
    rb'|(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+][\d:]+)?)"'
    rb'|(?:[^"\\]++|\\.)*+")'
    rb"|(?<![\d.])(?P<number>-?\d++(?:(?:\.\d++)?[eE][-+]?\d{1,3}(?!\d)|\.\d*0(?![\deE])))"
)
