"""The pending accesses: in flight, then complete in their own wave, then known to all and dropped.

A scoreboard is safer to assume the more accesses it holds, the more bytes they have, and the less far
each has got. A proof errs that way. It is bounded, since accesses of equal place and saturated age
merge. Scoreboards are compared for equality, and never joined.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import IntEnum
from functools import reduce
from itertools import islice
from operator import or_
from typing import NamedTuple

from asynclint.analysis.effort import ENTRIES_PER_STEP
from asynclint.analysis.state.expiry import Expiry
from asynclint.analysis.state.queues import Queues, Scores
from asynclint.ir.effects import Access, Effect, Transfer
from asynclint.symbolic.footprints import Footprint
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import Term, symbols

_INDEXED_FROM = 24  # entries, from which on a union of their bytes saves time
_PAGED_FROM = 200  # complete entries, from which on an index by address does
_PAGE_BITS = 10
_EMPTY: frozenset[Hashable] = frozenset()


class Kind(IntEnum):
    LOAD = 0  # a transfer into LDS
    DRAIN = 1  # a transfer out of it
    STORE = 2
    READ = 3


TRANSFERS, ACCESSES = (Kind.LOAD, Kind.DRAIN), (Kind.STORE, Kind.READ)


def kind_of(effect: Transfer | Access) -> Kind:
    if isinstance(effect, Transfer):
        return Kind.LOAD if effect.writes else Kind.DRAIN
    return Kind.STORE if effect.writes else Kind.READ


class IssuedAccess(NamedTuple):
    """One run of an effect."""

    effect: Transfer | Access
    footprint: Footprint  # all that it may touch
    guard: Term = 1  # the lanes that take part, where that is not known
    shift: Term = 0  # an unknown that all lanes add to their address
    unshifted: Footprint | None = None  # the bytes without that unknown
    source: tuple[Term, ...] | None = None  # a transfer's global side, where it is tracked
    exact: bool = True  # it does touch all of the footprint

    def forget(self, expiry: Expiry) -> IssuedAccess:
        """Drops the guard, shift and source if they use expired unknowns. The footprint covers them."""
        new = self
        if mentions(self.guard, expiry.gone | set(symbols(expiry.maybe))):
            new = new._replace(guard=1)
        if mentions(self.shift, expiry.gone):
            new = new._replace(shift=0, unshifted=None)
        if self.source is None:
            return new
        if any(mentions(term, expiry.stale) for term in self.source):
            return new._replace(source=None)
        return new._replace(source=tuple(substitute(term, expiry.shift) for term in self.source))


class PendingAccess(NamedTuple):
    """An issued access that some wave is not yet ordered after."""

    touch: IssuedAccess
    owners: int  # the waves that issued it
    scores: Scores | None  # None once it is complete in those waves
    known: int = 0  # the waves that are ordered after its completion
    tags: frozenset[Hashable] = _EMPTY  # the barrier phases that are ordered after it
    load_results: frozenset[int] = frozenset()  # the values whose use waits for it
    serial: int = 0  # its place in the trace of a replay

    def key(self) -> Hashable:
        """Equal for complete accesses that no later step can tell apart, whichever effects made them."""
        return self.touch[1:], self.owners, self.known, self.tags


type _Change = Callable[[PendingAccess], tuple[PendingAccess, ...]]


class _Pages:
    """The keys of a dict of entries that only grows, by the pages of LDS that they reach."""

    def __init__(self, entries: dict[Hashable, PendingAccess]) -> None:
        self.entries = entries
        self._count = 0
        self._pages: dict[int, dict[int, Hashable]] = {}

    def near(self, footprint: Footprint) -> list[PendingAccess]:
        entries = self.entries
        for key in reversed(list(islice(reversed(entries), len(entries) - self._count))):
            for page in _pages(entries[key].touch.footprint):
                self._pages.setdefault(page, {})[self._count] = key
            self._count += 1
        keys: dict[int, Hashable] = {}
        for page in _pages(footprint):
            keys.update(self._pages.get(page, ()))
        return [entries[keys[number]] for number in sorted(keys)]


def _pages(footprint: Footprint) -> range:
    return range(footprint.low >> _PAGE_BITS, (footprint.high >> _PAGE_BITS) + 1)


class Pool:
    """The pending accesses of one kind.

    Two indexes keep long kernels linear: a union of all bytes for the shape `in_flight` of
    `benchmarks/scaling.py`, and pages by address for `moving_tiles`. Small pools build neither.
    """

    __slots__ = ("_pages", "_union", "_united", "done", "in_flight")

    def __init__(self) -> None:
        self.in_flight: list[PendingAccess] = []
        self.done: dict[Hashable, PendingAccess] = {}  # of accesses that nothing can tell apart, the latest
        self._union: int | None = None  # at least their bytes
        self._united = 0  # the entries that have gone into it
        self._pages: _Pages | None = None

    def __iter__(self) -> Iterator[PendingAccess]:
        yield from self.done.values()
        yield from self.in_flight

    def copy(self) -> Pool:
        new = Pool()
        new.in_flight, new.done = list(self.in_flight), dict(self.done)
        new._union, new._united = self._union, self._united
        return new

    def add(self, entry: PendingAccess) -> None:
        """Enters an access that is in flight."""
        self.in_flight.append(entry)
        if self._union is not None:
            self._union |= entry.touch.footprint.union
            self._united += 1

    def replace(self, change: _Change, *, all_in_flight: bool = True) -> None:
        """`change` adds no bytes, and leaves each entry complete or in flight as it was.

        Without `all_in_flight`, it is known to do nothing to those in flight that no barrier has ordered.
        """
        if all_in_flight or any(entry.tags or entry.known for entry in self.in_flight):
            self.in_flight = [new for entry in self.in_flight for new in change(entry)]
        if self.done:
            self.done = {
                key if new is entry else new.key(): new
                for key, entry in self.done.items()
                for new in change(entry)
            }

    def near(self, footprint: Footprint) -> list[PendingAccess]:
        """Returns the accesses that may share bytes with a footprint."""
        size = len(self.in_flight) + len(self.done)
        if self._united > 2 * size:  # most of what it covers is gone
            self._union, self._united = None, 0
        if not size or (self._union is not None and not footprint.meets(self._union)):
            return []
        is_paged = len(self.done) >= _PAGED_FROM
        candidates: Iterable[PendingAccess] = self
        if is_paged:
            if self._pages is None or self._pages.entries is not self.done:
                self._pages = _Pages(self.done)
            candidates = self._pages.near(footprint) + self.in_flight
        low, high = footprint.low, footprint.high
        found = [e for e in candidates if e.touch.footprint.low < high and low < e.touch.footprint.high]
        # The union is built where it can spare the next search more than it costs.
        is_large = (len(self.in_flight) if is_paged else size) >= _INDEXED_FROM
        if self._union is None and is_large and (found or len(self.in_flight) > 4 * _INDEXED_FROM):
            footprints = {entry.touch.footprint for entry in self}
            self._union, self._united = reduce(or_, (each.union for each in footprints)), size
        return found


class Scoreboard:
    """The pending accesses by kind, and each wave's count in each queue.

    A transfer that is issued after 3 marks has the score 3. After 5 marks its age is 2, so a wait that
    leaves 1 mark open completes it. The next barrier publishes it, and it is dropped.
    """

    __slots__ = ("counts", "pools", "queues", "stands_for")

    def __init__(self, queues: Queues) -> None:
        self.queues = queues
        self.counts = dict.fromkeys(queues.caps, 0)
        self.pools = [Pool() for _ in Kind]
        # For reports, and shared by all copies: the effects whose complete accesses each one has replaced.
        self.stands_for: dict[Effect, set[Effect]] = {}

    def copy(self) -> Scoreboard:
        new = Scoreboard.__new__(Scoreboard)
        new.queues, new.stands_for = self.queues, self.stands_for
        new.counts, new.pools = dict(self.counts), [pool.copy() for pool in self.pools]
        return new

    def __iter__(self) -> Iterator[PendingAccess]:
        return (entry for pool in self.pools for entry in pool)

    def cost(self) -> int:
        """Returns what it costs to go through the accesses, in steps."""
        return sum([len(pool.in_flight) + len(pool.done) for pool in self.pools]) // ENTRIES_PER_STEP

    def count_event(self, queue: int, waves: int, times: int = 1) -> None:
        self.counts[queue] += times * self.queues.ones(waves)

    def scores(self, effect: Transfer | Access) -> Scores:
        """Returns the current counts of the queues in which an effect ages."""
        return tuple([(queue, self.counts[queue]) for queue in self.queues.of(effect)])

    def aged(self, entry: PendingAccess, queue: int, least: int) -> int:
        """The waves that have counted at least so many in a queue since they issued an entry."""
        for each, score in entry.scores or ():
            if each == queue:
                return self.queues.reached(self.counts[queue] - score, least)
        return 0

    def complete(
        self, kind: Kind, waves: int, finished: Callable[[PendingAccess], int]
    ) -> list[PendingAccess]:
        """Completes each entry in the waves that `finished` gives. Returns what is newly complete."""
        pool, completed = self.pools[kind], []
        in_flight, pool.in_flight = pool.in_flight, []
        for entry in in_flight:
            done = entry.owners & waves and entry.owners & waves & finished(entry)
            if done != entry.owners:
                pool.in_flight.append(entry._replace(owners=entry.owners & ~done) if done else entry)
            if done:
                completed.append(
                    PendingAccess(entry.touch, done, None, entry.known, entry.tags, serial=entry.serial)
                )
                key = completed[-1].key()
                if (older := pool.done.get(key)) is not None:
                    self.stands_for.setdefault(entry.touch.effect, set()).add(older.touch.effect)
                pool.done[key] = completed[-1]
        return completed

    def replace(self, change: _Change, *, all_in_flight: bool = True) -> None:
        for pool in self.pools:
            if pool.in_flight or pool.done:
                pool.replace(change, all_in_flight=all_in_flight)

    def tag(self, waves: int, tag: Hashable, includes: Callable[[PendingAccess], bool] | None = None) -> None:
        """Marks what these waves have seen complete, and what they have in flight that `includes` picks."""

        def change(entry: PendingAccess) -> tuple[PendingAccess, ...]:
            mine = entry.owners if entry.known & waves else entry.owners & waves
            if not mine or not (
                entry.scores is None or entry.known & waves or (includes and includes(entry))
            ):
                return (entry,)
            tagged = entry._replace(owners=mine, tags=entry.tags | {tag})
            return (
                (tagged,) if mine == entry.owners else (entry._replace(owners=entry.owners & ~mine), tagged)
            )

        self.replace(change, all_in_flight=includes is not None)

    def retag(self, renamed: dict[Hashable, Hashable]) -> None:
        self.replace(
            lambda e: (e._replace(tags=frozenset([renamed.get(t, t) for t in e.tags])) if e.tags else e,),
            all_in_flight=False,
        )

    def untag(self, tag: Hashable) -> None:
        self.pools[Kind.LOAD].replace(lambda e: (e._replace(tags=e.tags - {tag}) if tag in e.tags else e,))

    def learn(self, waves: int, tags: set[Hashable], live: int) -> list[PendingAccess]:
        """Orders these waves after all that has one of the tags. Returns what that makes known to them."""
        learned = []

        def change(entry: PendingAccess) -> tuple[PendingAccess, ...]:
            if waves & ~entry.known and not tags.isdisjoint(entry.tags):
                entry = entry._replace(known=entry.known | waves)
                learned.append(entry)
            unaware = live & ~entry.known
            is_private = entry.scores is None and unaware == entry.owners and unaware.bit_count() == 1
            return () if not unaware or is_private else (entry,)

        self.replace(change, all_in_flight=False)
        return learned

    def publish(self) -> list[PendingAccess]:
        """Drops and returns what is complete, or known to some wave, as all waves meet at a barrier."""
        published: list[PendingAccess] = []
        for pool in self.pools:
            published += pool.done.values()
            pool.done = {}
            if any(entry.known for entry in pool.in_flight):
                published += [entry for entry in pool.in_flight if entry.known]
                pool.in_flight = [entry for entry in pool.in_flight if not entry.known]
        return published

    def note_alike(self, alike: dict[Hashable, set[Effect]]) -> None:
        """Lets complete accesses stand for their like in the other states of one key, which share `alike`."""
        for kind, pool in enumerate(self.pools):
            for key, entry in pool.done.items():
                others, effect = alike.setdefault((kind, key), set()), entry.touch.effect
                if effect not in others:
                    for other in others:
                        self.stands_for.setdefault(other, set()).add(effect)
                        self.stands_for.setdefault(effect, set()).add(other)
                    others.add(effect)

    def forget(self, expiry: Expiry) -> None:
        if any(not entry.touch.exact or entry.touch.source for entry in self):
            self.replace(lambda entry: (entry._replace(touch=entry.touch.forget(expiry)),))

    def key(self) -> Hashable:
        """Merges accesses of the same age. Returns a key that is equal where no later step can differ."""
        counts, saturated = self.counts, self.queues.saturated
        keys: list[frozenset[Hashable]] = []
        for pool in self.pools:
            latest: dict[Hashable, PendingAccess] = {}
            for entry in pool.in_flight:
                ages = tuple(
                    [(q, saturated(counts[q] - score, q, entry.owners)) for q, score in entry.scores or ()]
                )
                key = (entry.touch, entry.owners, ages, entry.known, entry.tags, entry.load_results)
                latest.pop(key, None)  # the list stays in order of issue
                latest[key] = entry
            if len(latest) < len(pool.in_flight):
                pool.in_flight = list(latest.values())
            keys += [frozenset(latest), frozenset(pool.done)]
        return tuple(keys)
