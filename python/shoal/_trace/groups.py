"""Splits of the replicas into groups."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

Members: TypeAlias = tuple[tuple[int, ...], ...]
_traced_replicas: ContextVar[int] = ContextVar("replicas")


@dataclass(frozen=True, repr=False)
class Group:
    """A split of the replicas into groups. A replica's rank is its place in its group.

    Its methods need the replica count, which inside a traced function is that function's.
    """

    # What stands between the brackets of `#shoal.group<>`.
    spelling: str
    # None where it follows from the replica count.
    _stride: int | None = 1
    _size: int | None = 1
    # The spelling says the same, and remembers its hash.
    _listed: Members = field(default=(), compare=False)

    def __repr__(self) -> str:
        return f"<{self.spelling}>"

    def members(self, replicas: int | None = None) -> Members:
        """Returns each group's replicas in rank order, with the groups by their lowest replica."""
        return _members(self, self._count(replicas))

    def sizes(self, replicas: int | None = None) -> frozenset[int]:
        """Returns the numbers of replicas that the groups have."""
        return _sizes(self, self._count(replicas))

    def size(self, replicas: int | None = None) -> int:
        """Returns the number of replicas in a group, which all groups must agree on."""
        size, *others = self.sizes(replicas)
        if others:
            raise ValueError(f"expected groups of one size, but got {self}")
        return size

    def ranks(self, replicas: int | None = None) -> tuple[int, ...]:
        """Returns each replica's rank."""
        places = (pair for group in self.members(replicas) for pair in enumerate(group))
        return tuple(rank for rank, _ in sorted(places, key=operator.itemgetter(1)))

    def _count(self, replicas: int | None) -> int:
        if (count := _traced_replicas.get(None) if replicas is None else replicas) is None:
            raise TypeError(f"outside a traced function, {self} needs the number of replicas")
        return count


@contextmanager
def default_replicas(count: int) -> Iterator[None]:
    """Sets the replica count that the methods of a `Group` assume."""
    token = _traced_replicas.set(count)
    try:
        yield
    finally:
        _traced_replicas.reset(token)


# Every collective asks these, so only the first may take time in the number of replicas.
@lru_cache(maxsize=32)
def _members(group: Group, replicas: int) -> Members:
    if group._listed:
        if (named := sum(map(len, group._listed))) != replicas:
            raise ValueError(f"expected groups of all {replicas} replicas, but {group} has {named}")
        return group._listed
    size = group._size or replicas
    if replicas % (block := size * (group._stride or 1)):
        raise ValueError(
            f"expected groups that divide {replicas} replicas, but {group} needs a multiple "
            f"of {block}"
        )
    stride = group._stride or replicas // size
    return tuple(
        tuple(range(first, first + size * stride, stride))
        for start in range(0, replicas, size * stride)
        for first in range(start, start + stride)
    )


@lru_cache(maxsize=256)
def _sizes(group: Group, replicas: int) -> frozenset[int]:
    return frozenset(map(len, _members(group, replicas)))


ALL = Group("all", _size=None)
NONE = Group("none")
Over: TypeAlias = Group | Iterable[Iterable[int]]


def _positive(what: str, number: int) -> int:
    if operator.index(number) < 1:
        raise ValueError(f"expected a group {what} of at least 1, but got {number}")
    return operator.index(number)


def consecutive(size: int) -> Group:
    """Groups of `size` neighbours: of 4 replicas, `consecutive(2)` makes {0, 1} and {2, 3}."""
    size = _positive("size", size)
    return Group(f"consecutive {size}", 1, size)


def orthogonal(size: int) -> Group:
    """Groups of `size` replicas, spread evenly: of 6, `orthogonal(2)` makes {0, 3}, {1, 4}, ..."""
    size = _positive("size", size)
    return Group(f"orthogonal {size}", None, size)


def strided(stride: int, size: int) -> Group:
    """Groups of `size` replicas that lie `stride` apart."""
    stride, size = _positive("stride", stride), _positive("size", size)
    return Group(f"stride {stride}, size {size}", stride, size)


def groups(members: Over) -> Group:
    """The groups as listed, with ranks in the listed order. Each replica appears once."""
    if isinstance(members, Group):
        return members
    try:
        listed = [[operator.index(replica) for replica in group] for group in members]
    except TypeError:
        raise TypeError(
            "expected a group such as shoal.consecutive(2), or lists of replicas such as "
            f"[[0, 1], [2, 3]], but got {members!r}"
        ) from None
    named = sorted(replica for group in listed for replica in group)
    if not listed or not all(listed) or named != list(range(len(named))):
        raise ValueError(
            f"expected each replica from 0 up exactly once, and no empty group, but got {listed}"
        )
    listed.sort(key=min)
    return Group(str(listed), _listed=tuple(map(tuple, listed)))


def canonical_group(members: Iterable[Iterable[int]]) -> Group:
    """Returns the listed groups in their shortest spelling, so that equal groups are equal."""
    listed = groups(members)
    count = sum(map(len, rows := [*map(list, members)]))
    first = listed.members(count)[0]
    if len(rows) == count:
        return NONE
    stride = first[1] - first[0] if len(first) > 1 else 0
    if stride < 1 or count % (stride * len(first)):
        return listed
    regular = strided(stride, len(first)) if stride > 1 else consecutive(len(first))
    if regular.members(count) != listed.members(count):
        return listed
    return ALL if len(rows) == 1 else regular
