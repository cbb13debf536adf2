"""Audits a scope that doesn't fit in memory: one long run, or all the runs on one store.

The events wait on disk, in their order, and only an index of integers is held. An excerpt owns a stretch of
that order, and has as context whatever the rules consult about its events: their branches, and their keys
from one settled point to the next. So the ordinary rules run on it, and find there what they would find in
the whole. Cycles and taint know no such bounds. So each excerpt also gives its edges, and the strongly
connected components of them all get a second round of excerpts. Taint is spread last, over nothing
but who saw whom.

    ordering   the events, in chunks
    runs       by run: attempts, fates, steps
    keys       by key: the points at which its history can be cut
    index      which events an excerpt needs
    scope      the chunks and their index, together
    tangles    where cycles may be
    auditing   the two rounds of excerpts
    joining    their findings, made one
"""


class UncuttableError(Exception):
    """Its text says what keeps the scope in one piece."""
