"""Names the bug that a finding is an occurrence of: `phantom-commit in ship by refund on order/*`.

A signature comes from its own fault and the settings alone. One that was inferred from the other names in a
log would change from night to night. Baselines store signatures, so a change here turns known bugs into new.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from hashlib import blake2b
from typing import NamedTuple

from msgspec.structs import force_setattr, replace

from auditor.config.patterns import pattern_regex
from auditor.core.report import Finding, Signature
from auditor.engine.hashes import Hashes

_RACES = {
    "lost-update",
    "lost-turn",
    "double-resume",
    "lock-overlap",
    "duplicate-effect",
    "counter-duplicate",
}
"""Both branches do the same thing, and chance decides which is blamed."""
_DISCARDS = ("rollback", "diverge")
_MOST_NAMES = 6
_MOST_WORDS = 4
_LONGEST_NAME = 120
_READ_OF_NAME = 400

# A run of letters and digits that names an instance. `worker7` keeps its word; `face12` is hexadecimal.
_ID = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
        | (?![a-fA-F]+\d) ([A-Za-z]{1,3} | (?:[A-Z]?[b-df-hj-np-tv-xz]{0,4}[aeiouyAEIOU])
            (?:[A-Z]?[a-z]){1,30}) \d+
        | [A-Za-z]*\d[A-Za-z0-9]*
        | (?!(?i:beef|cafe|dead|face|fade|feed)(?![a-fA-F])) (?:[a-f]{4,} | [A-F]{4,})
        | (?!https)[b-df-hj-np-tv-xz]{5,}
        | (?=(?:[a-z]*[A-Z]){7})(?=[A-Z]*[a-z])[A-Za-z]{16,}
    )(?![A-Za-z0-9])""",
    re.VERBOSE,
)
_EMAIL = re.compile(r"[\w.+*-]{1,64}@[\w*-]{1,63}\.[a-z][\w.*-]*")
_IDS = re.compile(r"\*(?:[-_.:@#~+= ]*\*)+")
_ATTEMPT = re.compile(r"(?i)(?<=[\w*])[\W_]+(?:attempt|retry|try)[-_ #=]?\*\)?")
_ID_IN_ROLE = re.compile(r"[\W_]*\*[\])}]*")
_SEPARATOR = re.compile(r"([/:|#\\])")


_Words = frozenset[str]


class _Names(NamedTuple):
    """What findings with the same rule, roles and patterns may be called."""

    own: str
    as_race: str
    """With no role blamed."""
    roles: frozenset[str]


class Signer:
    """Sets the signature of findings in place: first `sign_races` on all of them, then `sign` on each.

    `key_patterns` are the user's, and the first that fits a key wins over what would be inferred.
    """

    def __init__(self, key_patterns: Sequence[str] = ()) -> None:
        self._stated = [(re.compile(pattern_regex(each)).match, each) for each in key_patterns]
        self.named: dict[str, tuple[list[str], list[str]]] = {}
        """The roles and the patterns of each signature."""
        self._races = Hashes()
        # Names are many and their shapes few, so only the blanking of ids is done for each name.
        role_of_shape, self._inferred = cache(_role), cache(_pattern)
        self._role = lru_cache(1024)(lambda name: role_of_shape(_shape(name)))
        self._pattern = lru_cache(1024)(self._find_pattern)
        self._names = cache(self._find_names)

    def sign_races(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.rule in _RACES:
                names = self._names_of(finding)
                self._races.add((finding.cause, names.roles))
                force_setattr(finding, "signature", names.as_race)

    def sign(self, finding: Finding) -> None:
        if finding.rule in _RACES:
            return
        own, as_race, roles = self._names_of(finding)
        # What else a race breaks between the same two, such as the stale read of a lost update, is as mutual.
        is_mutual = own != as_race and (finding.cause, roles) in self._races
        force_setattr(finding, "signature", as_race if is_mutual else own)

    def _names_of(self, finding: Finding) -> _Names:
        role, branch, key, evidence = self._role, finding.branch, finding.key, finding.evidence
        agents = {(event.run, event.branch): event.agent for event in evidence if event.agent}
        roles, culprits, patterns = set(), set(), set()
        if finding.cycle:
            for event in evidence:
                roles.add(role(agents.get((event.run, event.branch), event.branch)))
            for edge in finding.cycle:
                if edge.key is not None:
                    patterns.add(self._pattern(edge.key, False))
        else:
            own = (finding.run, branch or "")
            if branch is not None:
                roles.add(role(agents.get(own, branch)))
            for each in _culprits(finding):
                if each != own:
                    culprits.add(role(agents.get(each, each[1])))
            if key is not None:
                is_tool = key in [event.key for event in evidence if event.op == "call"]
                patterns.add(self._pattern(key, is_tool))
        return self._names(
            finding.rule, finding.anomaly, frozenset(roles), frozenset(culprits), frozenset(patterns)
        )

    def _find_names(
        self, rule: str, anomaly: str | None, roles: _Words, culprits: _Words, patterns: _Words
    ) -> _Names:
        """`roles` are those of the finding's branch, or of all the branches of a cycle."""
        # The anomaly keeps a write skew from passing as a known lost update of the same roles and keys.
        title = rule if anomaly in (None, rule) else f"{rule} ({anomaly})"
        involved = roles | culprits
        names = _name(title, roles, culprits, patterns), _name(title, involved, frozenset(), patterns)
        lists = sorted(involved), sorted(patterns)
        for name in names:
            # A role with a comma can spell the name of two, and which comes first depends on the parts.
            self.named[name] = min(self.named.get(name, lists), lists)
        return _Names(*names, involved)

    def _find_pattern(self, key: str, is_tool: bool) -> str:
        for fits, pattern in self._stated:
            if fits(key):
                return pattern
        return self._inferred(_shape(key), is_tool)


class Totals:
    """Adds up signed findings by signature. Those of a run come together."""

    def __init__(self, signer: Signer) -> None:
        self._named, self._groups = signer.named, dict[str, _Group]()

    def add(self, finding: Finding) -> None:
        if (group := self._groups.get(finding.signature)) is None:
            group = self._groups[finding.signature] = _Group(finding)
        group.add(finding)

    def signatures(self, findings: Iterable[Finding]) -> list[Signature]:
        """The most severe first, then the most frequent. `findings` are those that were added."""
        wanted = {group.example.cause for group in self._groups.values() if not group.causes}
        roots: dict[str, str] = {}
        for finding in findings:
            if len(roots) == len(wanted):
                break
            if finding.id in wanted:
                roots.setdefault(finding.id, finding.signature)
        return sorted(
            (group.summary(*self._named[name], roots) for name, group in self._groups.items()),
            key=lambda each: (each.severity != "error", not each.undecided, -each.findings, each.name),
        )


class _Group:
    """The findings of one signature."""

    def __init__(self, first: Finding) -> None:
        self._take_as_example(first)
        self._findings = self.causes = self._runs = 0
        self._keys = Hashes([None])
        self._run: str | None = None
        self._first: int | None = None
        self._last: int | None = None

    def add(self, finding: Finding) -> None:
        self._findings += 1
        self.causes += finding.id == finding.cause
        self._runs += finding.run != self._run
        self._run = finding.run
        self._keys.add(finding.key)
        for edge in finding.cycle:
            self._keys.add(edge.key)
        if (time := finding.ts) is not None:
            if self._first is None or time < self._first:
                self._first = time
            if self._last is None or time > self._last:
                self._last = time
        if _rank(finding) < self._rank:
            self._take_as_example(finding)

    def _take_as_example(self, finding: Finding) -> None:
        self.example = replace(finding, message="", evidence=[], affected=[], cycle=[])
        self._rank = _rank(finding)

    def summary(self, roles: list[str], patterns: list[str], roots: dict[str, str]) -> Signature:
        example = self.example
        return Signature(
            name=example.signature,
            rule=example.rule,
            kind=example.kind,
            severity=example.severity,
            undecided=example.undecided,
            roles=roles,
            keys=patterns,
            findings=self._findings,
            causes=self.causes,
            runs=self._runs,
            records=len(self._keys) - 1,  # All but `None`.
            first_seen=self._first,
            last_seen=self._last,
            example=example.id,
            follows=None if self.causes else roots.get(example.cause),
        )


def _name(title: str, roles: _Words, culprits: _Words, patterns: _Words) -> str:
    clauses = (("in", roles), ("by", culprits), ("on", patterns))
    return " ".join([title, *(f"{word} {_listed(sorted(names))}" for word, names in clauses if names)])


def _rank(finding: Finding) -> tuple[bool, bool, bool]:
    return finding.severity != "error", not finding.undecided, finding.id != finding.cause


def _culprits(finding: Finding) -> list[tuple[str, str]]:
    """Their runs and branches. Bystanders differ by chance, and would split one bug into many."""
    events, branch = finding.evidence, finding.branch
    if finding.culprit is not None:
        return [(events[finding.culprit].run, events[finding.culprit].branch)]
    # The draws on both sides of a gap are mere neighbours, and what a loser leaves behind is its own fault.
    if branch is None or any(each.branch == branch and each.op in _DISCARDS for each in events):
        return []
    return [(each.run, each.branch) for each in events if each.key is not None]


def _shape(name: str) -> str:
    """The name with `*` for each id."""
    return _ID.sub(_blanked, name[:_READ_OF_NAME])


def _blanked(match: re.Match[str]) -> str:
    return f"{match[1] or ''}*"


def _role(shape: str) -> str:
    """`refund` for `refund-2`, `refund (attempt 3)` and the recorder's `refund@5f03ab.2`."""
    shape = _ATTEMPT.sub("", _IDS.sub("*", _EMAIL.sub("*", shape)))
    role = _ID_IN_ROLE.sub("", shape).strip(" -_.:/@#")
    return _unless_text(role) or "*"


def _pattern(shape: str, is_tool: bool) -> str:
    """The last segment names a record, as in `stock/*`, unless it follows an id: `user/*/cart`."""
    first, *rest = _SEPARATOR.split(_EMAIL.sub("*", shape))
    rest[1::2] = ("*" if "*" in _unless_text(segment) else segment for segment in rest[1::2])
    pieces = [_unless_text(first), *rest]
    if rest and rest[-1] and not is_tool and "*" not in pieces[-3]:
        pieces[-1] = "*"
    return _IDS.sub("*", "".join(pieces))


def _unless_text(name: str) -> str:
    """A sentence is a prompt or a query. It differs each time, and may be private."""
    return "*" if len(name) > _LONGEST_NAME or len(name.split()) > _MOST_WORDS else name


def _listed(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    digest = blake2b("\0".join(names).encode(errors="backslashreplace"), digest_size=4).hexdigest()
    return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES} more ({digest})"
