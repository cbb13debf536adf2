"""What the rules may ask about checkpointed threads."""

from dataclasses import dataclass, replace

from auditor.checkpoints.conflicts import Conflict, find_conflicts
from auditor.checkpoints.migration import recorded_conflicts, recorded_races
from auditor.checkpoints.races import Race, find_forks, find_races, left_behind
from auditor.columns.arrays import NEVER, Ints, filled
from auditor.columns.neighbours import previous_alike
from auditor.core.lazy import lazy
from auditor.core.vocabulary import Op
from auditor.facts.branches import Branches
from auditor.facts.log import Log
from auditor.facts.observing import Observing
from auditor.facts.values import version_codes


def derive_facts(log: Log, branches: Branches) -> "CheckpointFacts":
    """It needs only each thread's own events."""
    version = version_codes(log)[0]
    forks = find_forks(log, branches, version)
    recorded = list(recorded_races(log, branches, version))
    races = [*find_races(forks, log.config.langgraph.forks), *recorded]
    # Every turn commits, but the thread keeps only those that its head descends from.
    displaced = left_behind(forks) | {int(branches.of_event[race.loser]): race.winner for race in recorded}
    discarded_at = branches.first_rollback.copy()
    discarded_at[list(displaced)] = list(displaced.values())
    return CheckpointFacts(log, replace(branches, first_rollback=discarded_at), version, races)


@dataclass(frozen=True)
class CheckpointFacts(Observing):
    log: Log
    branches: Branches
    version: Ints
    races: list[Race]

    @lazy
    def conflicts(self) -> list[Conflict]:
        return [*find_conflicts(self.log, self.branches), *recorded_conflicts(self.log, self.branches)]

    @lazy
    def source(self) -> Ints:
        log, source = self.log, filled(self.log.size, NEVER)
        source[log.rows(Op.READ)] = previous_alike(
            log.rows(Op.READ), log.rows(Op.WRITE), log.key, self.version
        )
        return source

    @property
    def branch(self) -> Ints:
        return self.branches.of_event
