"""Which replicas hold one logical value, going by what the arguments declare.

This follows fixed rules and proves nothing, so a gradient's meaning never depends on how clever
the compiler is. The compiler then checks the answer.
"""

import re
from array import array
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import TypeAlias

from .groups import ALL, NONE, Group, Members, canonical_group
from .layouts import Layout
from .scope import Trace

# For each replica, the lowest one that holds the same value. They are packed, since bytes remember
# their hash: a lookup in a cache then takes no time in the number of replicas.
Classes: TypeAlias = bytes

_NAME = re.compile(r"%v\d+")
_LOCAL = ("rank", "slice", "vary")
_SAME_FOR_MEMBERS = ("all_reduce", "all_gather", "broadcast")


def _by_key(keys: Iterable[Hashable]) -> Classes:
    firsts: dict[Hashable, int] = {}
    found = [firsts.setdefault(key, replica) for replica, key in enumerate(keys)]
    return array("i", found).tobytes()


def _firsts(classes: Classes) -> list[int]:
    return array("i", classes).tolist()


@lru_cache(maxsize=256)
def _meet(a: Classes, b: Classes) -> Classes:
    return _by_key(zip(_firsts(a), _firsts(b), strict=True))


def _join(firsts: list[int], joined: Members) -> Classes:
    """Returns the classes that result if those that share a group become one."""

    def find(replica: int) -> int:
        while firsts[replica] != replica:
            firsts[replica] = firsts[firsts[replica]]
            replica = firsts[replica]
        return replica

    for members in joined:
        for member in members:
            firsts[find(member)] = find(members[0])
    return _by_key(map(find, range(len(firsts))))


@lru_cache(maxsize=256)
def _after(op: str, group: Group, before: Classes) -> Classes:
    """Returns the classes of the result of a `shoal` op, given those of its operands."""
    firsts = _firsts(before)
    replicas = len(firsts)
    if op == "assume_shared":
        return _join(firsts, group.members(replicas))
    if op not in _LOCAL:
        # Groups whose operands are the same, rank by rank, get the same key.
        leaders: dict[tuple[int, ...], int] = {}
        keys: dict[int, int] = {}
        for members in group.members(replicas):
            leader = leaders.setdefault(tuple(firsts[m] for m in members), members[0])
            keys.update(dict.fromkeys(members, leader))
        before = _by_key(keys[replica] for replica in range(replicas))
    return before if op in _SAME_FOR_MEMBERS else _meet(before, _by_key(group.ranks(replicas)))


@lru_cache(maxsize=256)
def _declared(shared: Group | None, cuts: tuple[Group, ...], replicas: int) -> Classes:
    pieces = _by_key(
        zip(*(g.ranks(replicas) for g in cuts), strict=True) if cuts else range(replicas)
    )
    return _after("assume_shared", shared, pieces) if shared else pieces


@lru_cache(maxsize=256)
def _spell(classes: Classes) -> Group | None:
    members: dict[int, list[int]] = {}
    for replica, first in enumerate(_firsts(classes)):
        members.setdefault(first, []).append(replica)
    group = ALL if len(members) == 1 else canonical_group(members.values())
    return None if group is NONE else group


def infer_sharing(
    trace: Trace, layouts: Mapping[str, Layout], names: Iterable[str]
) -> dict[str, Group | None]:
    """Returns the groups that share each of the values `names`, given the arguments' layouts."""
    names = list(names)
    sources: dict[str, list[str]] = {}
    pending = names.copy()
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name] = _NAME.findall(trace.sources.get(name, ""))
            pending += sources[name]

    everyone = _by_key([0] * trace.replicas)
    classes = dict.fromkeys(sources, everyone)
    for name in sources.keys() & layouts.keys():
        layout = layouts[name]
        classes[name] = _declared(layout.shared, tuple(c.over for c in layout.cuts), trace.replicas)
    readers: dict[str, list[str]] = {name: [] for name in sources}
    for name in sources.keys() - layouts.keys():
        for source in sources[name]:
            readers[source].append(name)
    # What a loop carries comes from later values too, so a value may be visited again.
    stale = sources.keys() - layouts.keys()
    queue = deque(sorted(stale, key=lambda name: int(name[2:])))
    while queue:
        stale.remove(name := queue.popleft())
        found = reduce(_meet, map(classes.__getitem__, sources[name]), everyone)
        if name in trace.collectives:
            found = _after(*trace.collectives[name], found)
        if found != classes[name]:
            classes[name] = found
            queue.extend(woken := set(readers[name]) - stale)
            stale |= woken
    return {name: _spell(classes[name]) for name in names}
