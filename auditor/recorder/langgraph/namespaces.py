"""A listing of namespaces is a search, whose answer only a put into a new namespace surely changes."""

from weakref import WeakKeyDictionary

from auditor.recorder.branch import Branch
from auditor.recorder.journal import lock
from auditor.recorder.ledger import Ledger
from auditor.recorder.searches import prefixes_of

Namespace = tuple[str, ...]

_QUESTION = "namespaces:"
"""Before the depth to which they were listed."""
_MOST_REMEMBERED = 100_000


class Namespaces:
    def __init__(self) -> None:
        self._known: set[Namespace] = set()
        self._shown = WeakKeyDictionary[object, set[Namespace]]()
        """To each branch, or to its invocation."""

    def listed(
        self,
        ledger: Ledger,
        actor: Branch,
        found: list[Namespace],
        began: int,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> None:
        prefix = tuple(prefix or ())
        start = key_of(prefix[: prefix.index("*")] if "*" in prefix else prefix, "")
        sure = "*" not in prefix and not suffix and not offset and len(found) < limit
        names = {key_of(each, "") for each in found}
        with lock:
            ledger.log_read(
                actor, ledger.question(start, {f"{_QUESTION}{max_depth or ''}": True}, began, sure)
            )
            # Whether the namespace was there before that put isn't known.
            ledger.read_unsettled(
                actor, start, lambda key: not names.isdisjoint(prefixes_of(key)), bool, sure=False
            )
            self._known.update(found)
            self._shown.setdefault(actor.invocation or actor, set()).update(found)

    def is_new(self, namespace: Namespace) -> bool:
        """As far as this process knows, to which it then no longer is."""
        if namespace in self._known:
            return False
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        self._known.add(namespace)
        return True

    def listings(self, ledger: Ledger, namespace: Namespace) -> dict[str, Namespace]:
        """The keys of the listings that would show it, each with how."""
        return {
            ledger.questions.key(prefix, {field: True}): namespace[
                : int(field.removeprefix(_QUESTION) or len(namespace))
            ]
            for prefix, fields in ledger.questions.asked(prefixes_of(key_of(namespace, "")))
            for field in fields
            if field.startswith(_QUESTION)
        }

    def lacking(self, ledger: Ledger, actor: Branch, namespace: Namespace) -> list[str]:
        """The listings that a put changes. Two that both found it missing both make it."""
        known = self._shown.get(actor.invocation or actor, self._known)
        return [key for key, name in self.listings(ledger, namespace).items() if name not in known]


_by_ledger = WeakKeyDictionary[Ledger, Namespaces]()


def namespaces_of(ledger: Ledger) -> Namespaces:
    return _by_ledger.setdefault(ledger, Namespaces())


def key_of(namespace: Namespace, key: str) -> str:
    parts = (*namespace, key)
    name = "/".join(map(str, parts))
    if "%" in name or name.count("/") > len(namespace):
        return "/".join(str(part).replace("%", "%25").replace("/", "%2F") for part in parts)
    return name
