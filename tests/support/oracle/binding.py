"""The order of each key's accesses, and what each observation saw."""

import json

from tests.support.oracle.run import NEVER
from tests.support.oracle.versions import lands_at, since, until


def bind(run):
    """Fill in `saw` and `place`, and what scans saw and missed."""
    accesses = run.did("read", "rebind", "write")
    for key in {event.key for event in accesses}:
        _forget_constant([event for event in accesses if event.key == key])
        _number_on([event for event in accesses if event.key == key])
    for write in run.did("write"):
        late = run.on_commit and not isinstance(write.version, int) and lands_at(write) < NEVER
        number = _number(write, [e for e in accesses if e.key == write.key])
        write.place = (number, lands_at(write) if late else write.at, write.at, 0)
    for read in run.did("read", "rebind"):
        writes, reads = run.did("write", key=read.key), run.did("read", "rebind", key=read.key)
        after = None
        if read.version is None or (writes and read.version != 0 and all(w.version is None for w in writes)):
            alike = next(r for r in reads if r is read or (r.version == read.version is not None))
            read.saw, explained = _by_visibility(run, alike, writes, reads)
            if not explained and _state(read) is not None:
                after = _from_outside(run, read, writes, reads, _held)
        else:
            read.saw = _by_version(read, writes)
            if isinstance(read.version, str) and not read.saw:
                named = [r for r in reads if isinstance(r.version, str)]
                after = _from_outside(run, read, writes, named, lambda event: event.version)
        if read.saw or after:
            read.place = (*(read.saw or after).place[:3], 1)
        else:
            read.place = (read.version if isinstance(read.version, int) else -NEVER, -1, -1, 1)
    for receive in run.did("receive"):
        receive.saw = _send_of(receive, run)
    for scan in run.did("scan"):
        _bind_scan(run, scan)


def _forget_constant(accesses):
    """One version for a key whose value changes, or that a branch reads and then writes, is no version."""
    reads, writes = ([e for e in accesses if e.op == op] for op in ("read", "write"))
    if not writes or len({e.version for e in reads + writes}) > 1:
        return
    early = [read for read in reads if read.at < writes[0].at]
    changes = len({_state(e) for e in reads + writes} - {None}) > 1
    rewritten = any(
        (r.branch.run, r.branch.name.partition("#")[0]) == (w.branch.run, w.branch.name.partition("#")[0])
        for r in early
        for w in writes
    )
    if (len(writes) > 1 or early) and (changes or rewritten):
        for event in reads + writes:
            event.version = None


def _number_on(accesses):
    """Where a record that was deleted counts from the start again, make its versions go on."""
    life, highest, written, at_delete = 0, -NEVER, NEVER, None
    for event in accesses:
        number = event.version if isinstance(event.version, int) else -NEVER
        if event.op == "write" and at_delete is not None:
            if -NEVER < number <= at_delete:
                life, written = life + 1, number
            highest = -NEVER
        highest = max(highest, number)
        if event.op == "write":
            written, at_delete = (
                max(written, number),
                highest if event.absent and until(event) == NEVER else None,
            )
        if number > -NEVER:
            event.version = number + 1000 * (life - (number > written))


def _state(event):
    if event.absent:
        return "absent"
    value = int(event.value) if isinstance(event.value, str) and event.value.isdecimal() else event.value
    return None if value is None else json.dumps(value, sort_keys=True)


def _held(event):
    return None if event.op == "write" and event.commutes else _state(event)


def _number(write, accesses):
    """Among numbered writes, one without a number follows every number read or written before it."""
    if isinstance(write.version, int):
        return write.version
    return max((e.version for e in accesses if e.at < write.at and isinstance(e.version, int)), default=0)


def _by_version(read, writes):
    carriers = [write for write in writes if write.version == read.version]
    carriers = [write for write in carriers if _state(read) == _state(write) is not None] or carriers
    earlier = [write for write in carriers if write.at < read.at]
    own = [write for write in earlier if write.branch is read.branch]
    standing = [write for write in earlier if write.branch.discarded_at > read.at]
    settled = [write for write in standing if write.branch.next_or_merge("commit", after=write.at) < read.at]
    group = own or settled or standing or earlier
    if group or not carriers:
        return group[-1] if group else None
    return None if len({_state(read), _state(carriers[0])} - {None}) > 1 else carriers[0]


def latest_made(moment, writes):
    return max((w for w in writes if w.at < moment < until(w)), key=lambda w: w.at, default=None)


def latest_landed(event, writes, moment=None):
    """What is in the branch's buffer, else the last write to land."""
    moment = event.at if moment is None else moment
    branch, by = event.branch, moment
    while branch:
        entered = [(_entered(w, branch), w.at, w) for w in writes if _entered(w, branch) < by]
        if entered:
            write = max(entered)[2]
            if moment < min(lands_at(write), until(write)):
                return write
            break
        branch, by = branch.parent, branch.spawned_at
    return max(
        (w for w in writes if lands_at(w) < moment < until(w)),
        key=lambda w: (lands_at(w), w.at),
        default=None,
    )


def _entered(write, branch):
    holder, at = write.branch, write.at
    while holder is not branch:
        if holder.merged_at >= lands_at(write):
            return NEVER
        holder, at = holder.home, max(at, holder.merged_at)
    return at


def _initial(writes, reads, state):
    limit = min([NEVER, *map(lands_at, writes), *(w.at for w in writes if state(w) is None)])
    early = (r for r in reads if r.at < limit and state(r) is not None)
    return next(
        (state(r) for r in early if not any(w.at < r.at and state(w) == state(r) for w in writes)), None
    )


def _by_visibility(run, read, writes, reads):
    """The write or None, and whether that explains the value."""
    seen, initial = _state(read), _initial(writes, reads, _held)
    made, landed = latest_made(read.at, writes), latest_landed(read, writes)
    expected, otherwise = (landed, made) if run.on_commit else (made, landed)
    equal = [w for w in writes if w.at < read.at and _held(w) == seen is not None]
    legal = [w for w in equal if until(w) == NEVER]
    is_long = (
        not read.absent and len(read.value if isinstance(read.value, str) else json.dumps(read.value)) > 8
    )
    tells = is_long and seen != initial and not run.on_commit
    may_be_initial = (None in (seen, initial) or seen == initial) and not (tells and equal)

    def fits(write):
        return write and (seen in (None, _held(write)) or (_held(write) is None and not read.absent))

    if fits(expected) or (not expected and may_be_initial):
        return expected, True
    if (fits(otherwise) and not (run.on_commit and until(otherwise) < NEVER)) or (
        not otherwise and may_be_initial and not legal
    ):
        return otherwise, True
    if legal or (seen == initial is not None and not read.absent):
        return (legal[-1] if legal else None), True
    return (equal[-1] if equal else None), bool(equal)


def _from_outside(run, read, writes, reads, state):
    """The write after which a party outside the log left the state that was read, if it isn't the initial
    one.
    """
    first = read if read.absent else next(r for r in reads if state(r) == state(read))
    initial = _initial(writes, reads, state)
    return latest_landed(first, writes) if initial not in (None, state(read)) else None


def _bind_scan(run, scan):
    writes = [write for write in run.did("write") if write.key.startswith(scan.key)]
    moment, found = scan.at, {}
    for key in {write.key for write in writes} & set(scan.value or ()):
        found[key] = _found(run, scan, key)
        if found[key] and found[key].branch is not scan.branch and since(run, found[key]) < NEVER:
            moment = max(moment, since(run, found[key]) + 1)
    scan.missed = [write for write in writes if since(run, write) >= moment]
    visible = sorted(
        (w for w in writes if since(run, w) < scan.at < until(w)), key=lambda w: (since(run, w), w.at)
    )
    losers = [write for write in visible if min(until(write), write.branch.discarded_at) < NEVER]
    if scan.value is None:
        scan.seen, scan.sighted = [w for w in writes if w not in scan.missed], visible[-1:] + losers[-1:]
        return
    scan.sighted = [
        *filter(None, found.values()),
        *(w for w in [w for w in losers if w.absent][-1:] if w.key not in found),
    ]
    scan.seen = [w for w in writes if w.absent and w not in scan.missed]
    for key in {write.key for write in writes} - set(found):
        kept = [
            w
            for w in writes
            if w.key == key and w.branch.kept and until(w) == NEVER and since(run, w) <= moment
        ]
        insert = None
        for write in sorted(kept, key=lambda w: (since(run, w), w.at)):
            insert = None if write.absent else insert or (write if since(run, write) < moment else None)
        made = latest_made(scan.at, run.did("write", key=key))
        scan.missed += [insert] * bool(insert and not (made and made.absent))


def _found(run, scan, key):
    following = [e for e in scan.branch.logged if e.at > scan.at]
    for event in following:
        if event.op != "read":
            break
        if event.key == key:
            return event.saw
    writes = run.did("write", key=key)
    made = latest_made(scan.at, writes)
    seen = latest_landed(scan, writes) if run.on_commit else made
    accesses = ("read", "rebind", "write", "delete")
    first = next(event for event in run.events if event.key == key and event.op in accesses)
    may_be_old = not first.absent and (first.op == "read" or run.on_commit)
    if seen.absent if seen else not may_be_old:
        return made if made and not made.absent else None
    return seen


def _send_of(receive, run):
    sends = [send for send in run.did("send", key=receive.key) if send.id == receive.id]
    if receive.id is None:
        if not sends:
            named = [_send_of(e, run) for e in run.did("receive", key=receive.key) if e.id is not None]
            sends = [send for send in run.did("send", key=receive.key) if send not in named]
        turn = [e for e in run.did("receive", key=receive.key) if e.id is None].index(receive)
        return sends[turn] if turn < len(sends) else None
    earlier = [send for send in sends if send.at < receive.at]
    return earlier[-1] if earlier else next(iter(sends), None)
