"""What a log shows of the things that nobody declared: sharing, visibility, and how runs begin and end.

Each function weighs signs in facts that hold many runs as one scope. A sign is a row of a table: the `store`,
`key` and `run` that it concerns, its `reason`, and its weight `for` and `against`.
"""

import numpy as np
import polars as pl

from auditor.agents.facts import AgentFacts
from auditor.agents.values import is_distinctive
from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Mask,
    Rows,
    changes,
    factorize,
    greatest,
    least,
    marked,
    pick,
    sort_order,
)
from auditor.columns.frames import codes, integers, present
from auditor.columns.neighbours import previous_alike
from auditor.core.vocabulary import POSSIBLE, PROVEN, Op
from auditor.facts.values import NAMED

_FEWEST_FOR_A_PACE = 5
_HINT = 1e-9
"""The weight of a sign that only breaks a tie."""


def _signs(facts: AgentFacts, rows: Rows, reason: str, weight: float | Ints) -> pl.DataFrame:
    """A weight below 0 is against. Each run counts once for each key."""
    log, weights = facts.log, np.broadcast_to(np.asarray(weight, np.float64), len(rows))
    firsts = factorize(log.run[rows], log.key[rows])[1]
    return (
        log.events.select(pl.col("store", "key"))[rows[firsts]]
        .cast(pl.String)
        .with_columns(
            pl.Series("run", log.run[rows[firsts]]),
            pl.lit(reason).alias("reason"),
            pl.Series("for", weights[firsts].clip(min=0)),
            pl.Series("against", -weights[firsts].clip(max=0)),
        )
    )


class _Sharing:
    """The facts take every key as private, so a read with no source saw nothing of its own run."""

    def __init__(self, facts: AgentFacts) -> None:
        self._facts, log = facts, facts.log
        self._log = log
        self._name = factorize(codes(log.events["store"]), codes(log.events["key"]))[0]
        self._value = facts.values(log.rows(Op.READ, Op.WRITE))
        self._run_end = greatest(len(log.first_of_run), log.run, np.arange(log.size))
        self._writes, reads = log.rows(Op.WRITE), log.rows(Op.READ)
        self._openings = reads[(facts.source[reads] == NEVER) & (log.first_access[log.key[reads]] == reads)]
        """Reads that are their run's first access of a key."""

    def signs(self) -> pl.DataFrame:
        """One for each run and key.

        A run that starts the numbers again fits another's by chance, unless it read a distinctive value too.
        """
        signs = pl.concat([*self._of_numbers(), *self._of_reads(), self._of_ids()])
        ranks = (pl.col("for") > 1, pl.col("against") > _HINT, "for", "against")
        signs = signs.sort(ranks, descending=True, maintain_order=True)
        return signs.unique(["store", "key", "run"], keep="first", maintain_order=True)

    def _elsewhere(self, rows: Rows, among: Rows, *columns: Ints) -> Rows:
        """For each of `rows`, an event of `among` that is equal in these columns, if its own run has none."""
        log, both = self._log, np.concatenate([rows, among])
        group = factorize(self._name[both], *(column[both] for column in columns))[0]
        in_run = factorize(group, log.run[both])[0]
        found = least(len(both), group[len(rows) :], among)[group[: len(rows)]]
        return np.where(marked(len(both), in_run[len(rows) :])[in_run[: len(rows)]], NEVER, found)

    def _of_numbers(self) -> list[pl.DataFrame]:
        """Versions and counters either go on from run to run, or start again."""
        facts, log = self._facts, self._log
        draws, writes = log.rows(Op.INCREMENT), self._writes[facts.versions.number(self._writes) != NONE]
        number = integers(log.events["version"]).copy()
        number[facts.draws.row] = facts.draws.number
        rows = np.concatenate([writes, draws])
        rows = rows[sort_order(log.key[rows], number[rows])]
        lowest = rows[factorize(log.key[rows])[1]]

        before = number.copy()
        before[lowest] -= 1
        higher = np.setdiff1d(rows, lowest)
        both = np.concatenate([lowest, rows])
        group = factorize(self._name[both], np.concatenate([before[lowest], number[rows]]))[0]
        follows = marked(len(both), group[len(lowest) :])[group[: len(lowest)]]

        stands = facts.branches.by(~facts.branches.discarded, rows[facts.undone_at[rows] == NEVER])
        again = self._highest_by_start(lowest, stands, number) >= number[lowest]
        # Two requests that race may both make one version. They don't both go on to make the next.
        mine = factorize(self._name[higher], number[higher])[0]
        makers = np.bincount(mine[factorize(mine, log.run[higher])[1]], minlength=len(higher))[mine]
        twice = marked(len(log.key_rows), log.key[np.intersect1d(higher[makers > 2], stands)])[
            log.key[lowest]
        ]
        weight = np.where(again & (number[lowest] <= 1), -1, -0.5)
        restarted = again | twice
        return [
            _signs(facts, lowest[follows & ~restarted], "their numbers go on from run to run", 1),
            _signs(facts, lowest[restarted], "their numbers start again in run after run", weight[restarted]),
        ]

    def _highest_by_start(self, rows: Rows, among: Rows, number: Ints) -> Ints:
        """For each of `rows`, the highest number of its key in the runs that had ended when its own began."""
        log, lowest = self._log, np.iinfo(np.int64).min
        made = pl.DataFrame(
            {"name": self._name[among], "at": self._run_end[log.run[among]], "top": number[among]}
        )
        made = made.sort("at").with_columns(pl.col("top").cum_max().over("name"))
        asked = pl.DataFrame(
            {"name": self._name[rows], "at": log.first_of_run[log.run[rows]].astype(np.int32)}
        )
        asked = asked.with_row_index().sort("at").join_asof(made, on="at", by="name", check_sortedness=False)
        return asked.sort("index")["top"].fill_null(lowest).to_numpy()

    def _of_reads(self) -> list[pl.DataFrame]:
        """A run's first read of a key sees either what another run wrote, or a state of its own."""
        facts, log, value, code = self._facts, self._log, self._value, self._facts.versions.code
        reads, writes = self._openings, self._writes
        # Versions say nothing of writers where only reads have them.
        code = np.where(np.isin(self._name, self._name[writes[code[writes] != NONE]]), code, NONE)
        versioned, valued = code[reads] != NONE, (value[reads] != NONE) & ~log.absent[reads]
        by_version = np.where(versioned, self._elsewhere(reads, writes, code), NEVER)
        by_both = np.where(valued, self._elsewhere(reads, writes, code, value), NEVER)
        clashes = valued & (by_both == NEVER) & (pick(value, by_version) != NONE)
        written = np.where(valued & ~versioned, by_both, np.where(clashes, NEVER, by_version))
        # What was read before anybody wrote it is the initial state, whoever writes it later.
        state = factorize(self._name[reads], code[reads], value[reads])[0]
        first_seen = least(len(reads), state, reads)[state]
        saw_another = (written != NEVER) & ((written < first_seen) | (versioned & (by_both != NEVER)))
        is_sure = (by_both != NEVER) & is_distinctive(log, reads)

        # A state comes afresh if an earlier run had read it, and the last write before this run left another.
        named = code[reads] >= NAMED
        last = previous_alike(
            reads, facts.branches.by(facts.branches.kept, writes[log.label[writes] == NONE]), self._name
        )
        had_ended = pick(self._run_end, pick(log.run, last), NEVER) < log.first_of_run[log.run[reads]]
        left, found = (np.where(named, pick(code, rows), pick(value, rows)) for rows in (last, reads))
        initial = ~saw_another & (valued | named) & (previous_alike(reads, reads, self._name) != NEVER)
        afresh = (
            initial
            & (named | ~versioned)
            & (first_seen < reads)
            & had_ended
            & (left != NONE)
            & (left != found)
        )
        unlike = clashes | (initial & (first_seen == reads))
        return [
            _signs(
                facts, reads[clashes & self._values_echo()], "one version has other values in other runs", -1
            ),
            _signs(facts, reads[saw_another], "runs read what only others wrote", 1 + is_sure[saw_another]),
            _signs(facts, reads[afresh], "their states start again in run after run", -0.5),
            _signs(facts, reads[unlike], "runs find states in them that no other left", -_HINT),
            _signs(facts, self._found_elsewhere(), "runs read what only others wrote", 1),
        ]

    def _values_echo(self) -> bool:
        """Whether a read logs the value that was written, and not some other view of the record."""
        reads = self._log.rows(Op.READ)
        reads = reads[self._facts.versions.code[reads] != NONE]
        seen, written = self._value[reads], pick(self._value, self._facts.source[reads])
        agree = (seen == written)[(seen != NONE) & (written != NONE)]
        return bool(agree.sum() > 20 * (~agree).sum())

    def _found_elsewhere(self) -> Rows:
        """Writes of keys that a scan of another run found, though that run never wrote them."""
        log = self._log
        if not len(log.rows(Op.SCAN)):
            return self._writes[:0]
        found = self._facts.scans.listed.with_columns(
            run=log.run[self._facts.scans.listed["scan"].to_numpy()]
        )
        made = log.events.select("store", pl.col("key").cast(pl.String))[self._writes]
        made = made.with_columns(row=self._writes, run=log.run[self._writes])
        first_found = found.group_by("store", "key").agg(pl.col("scan").min())
        made = made.join(
            found.join(made, ["store", "key", "run"], "anti", nulls_equal=True),
            ["store", "key"],
            "semi",
            nulls_equal=True,
        )
        made = made.join(first_found, ["store", "key"], nulls_equal=True).filter(
            pl.col("row") < pl.col("scan")
        )
        return made["row"].to_numpy()

    def _of_ids(self) -> pl.DataFrame:
        log, ids, found = self._log, self._log.ids, []
        for takes, gives in ((Op.RECEIVE, Op.SEND), (Op.RELEASE, Op.LOCK)):
            rows = log.rows(takes)[ids[log.rows(takes)] != NONE]
            found.append(rows[self._elsewhere(rows, log.rows(gives), ids) != NEVER])
        return _signs(self._facts, np.concatenate(found), "runs answer what only others began", 1)


def signs_of_sharing(facts: AgentFacts) -> pl.DataFrame:
    return _Sharing(facts).signs()


def has_serial_ids(facts: AgentFacts) -> bool:
    """Whether runs count their ids up, so that two runs come to the same one by chance."""
    ids = facts.log.events.select("run", "id").drop_nulls().unique()
    return (
        ids.height > 1.5 * ids["run"].n_unique()
        and ids["id"].str.contains(r"^\D{0,8}\d{1,6}$").sum() > ids.height / 2
    )


def signs_of_visibility(facts: AgentFacts) -> pl.DataFrame:
    """For: a read saw another's write before it had landed. Against: a read passed over such a write."""
    log, branches, visibility = facts.log, facts.branches, facts.visibility
    reads = log.rows(Op.READ)
    seen, latest = facts.source[reads], visibility.latest_made(reads, log.key[reads])
    value = facts.values(log.rows(Op.READ, Op.WRITE))

    def is_pending(writes: Rows) -> Mask:
        """Relatives may look into each other's buffers."""
        writer, reader = pick(facts.branch, writes, 0), facts.branch[reads]
        related = branches.spawn_tree.contains(writer, reader) | branches.spawn_tree.contains(reader, writer)
        related |= branches.merge_tree.contains(reader, writer)
        sure = (log.order_certainty(writes, reads) < POSSIBLE) & (writes < reads)
        landed = pick(visibility.landed, writes)
        ends = np.minimum(landed, pick(visibility.until, writes))
        found: Mask = (
            (writes != NEVER)
            & ~related
            & sure
            & (landed > reads)
            & (log.order_certainty(reads, ends) < POSSIBLE)
        )
        return found

    def differs_from(events: Rows) -> Mask:
        other = pick(value, events)
        found: Mask = (value[reads] != NONE) & (other != NONE) & (value[reads] != other)
        return found

    code = facts.versions.code
    exact = (code[reads] != NONE) & (facts.source_certainty[reads] == PROVEN)
    passed_over = np.where(exact, (seen != latest) & (pick(code, latest) != NONE), differs_from(latest))
    landed = visibility.latest_landed(reads, log.key[reads])
    unlike_landed = differs_from(landed)
    before = previous_alike(reads, reads, log.key)
    unlike_initial = (landed == NEVER) & differs_from(before)
    saw = exact | ((value[reads] == pick(value, seen)) & (unlike_landed | unlike_initial))
    # A read that misses landed writes too comes from a cache, and says nothing of buffers.
    fits = np.where(exact, seen == landed, ~unlike_landed & ~unlike_initial)
    return pl.concat(
        [
            _signs(facts, reads[saw & is_pending(seen)], "reads saw writes that had not landed", 1),
            _signs(
                facts,
                reads[passed_over & fits & is_pending(latest)],
                "reads passed over writes that had not landed",
                -1,
            ),
        ]
    )


def longest_pauses(facts: AgentFacts) -> tuple[int | None, int | None]:
    """How long a run falls silent, in nanoseconds: for the start of the export, and for its end.

    The first is None unless runs spawn all their branches, and the second unless they finish them.
    """
    log, branches = facts.log, facts.branches
    runs, acted = len(log.first_of_run), (branches.start != NEVER) & ~branches.external
    unspawned = marked(runs, branches.run[acted & (branches.spawned_at == NEVER)])
    unfinished = marked(runs, branches.run[acted & branches.open])
    order = sort_order(log.run)
    order = order[~unfinished[log.run[order]] & present(log.events["ts"])[order]]
    pauses = np.diff(integers(log.events["ts"])[order])[~changes(log.run[order])[1:]]
    pause = int(pauses.max(initial=0)) if (~unfinished).sum() >= _FEWEST_FOR_A_PACE else 0
    head, tail = (pause if runs > 1 and 2 * odd.sum() <= runs else None for odd in (unspawned, unfinished))
    return head, tail
