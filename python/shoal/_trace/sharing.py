"""Which replicas hold one logical value, going by what the arguments declare.

This follows fixed rules and proves nothing, so a gradient's meaning never depends on how clever
the compiler is. The compiler then checks the answer.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import TypeAlias

from .groups import ALL, Group, groups, strided
from .layouts import Layout
from .scope import Trace

# For each replica, the lowest one that holds the same value.
Classes: TypeAlias = tuple[int, ...]

_NAME = re.compile(r"%v\d+")
_LOCAL = ("rank", "slice", "vary")
_SAME_FOR_MEMBERS = ("all_reduce", "all_gather", "broadcast")


def _by_key(keys: Iterable[Hashable]) -> Classes:
    firsts: dict[Hashable, int] = {}
    return tuple(firsts.setdefault(key, replica) for replica, key in enumerate(keys))


def _meet(a: Classes, b: Classes) -> Classes:
    return a if a == b or not any(b) else _by_key(zip(a, b, strict=True))


@lru_cache(maxsize=256)
def _after(op: str, group: Group, before: Classes) -> Classes:
    """Returns the classes of the result of a `shoal` op, given those of its operands."""
    replicas = len(before)
    if op == "assume_shared":
        for members in group.members(replicas):
            joined = {before[member] for member in members}
            before = tuple(min(joined) if first in joined else first for first in before)
        return before
    if op not in _LOCAL:
        inputs = {m: tuple(before[n] for n in g) for g in group.members(replicas) for m in g}
        before = _by_key(inputs[replica] for replica in range(replicas))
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
    for replica, first in enumerate(classes):
        members.setdefault(first, []).append(replica)
    if len(members) in (1, len(classes)):
        return ALL if len(members) == 1 else None
    listed, first_group = groups(members.values()), members[0]
    if len(first_group) > 1 and len(classes) % (first_group[1] * len(first_group)) == 0:
        regular = strided(first_group[1], len(first_group))
        if regular.members(len(classes)) == listed.members(len(classes)):
            return regular
    return listed


def find_marks(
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

    everyone = (0,) * trace.replicas
    classes = dict.fromkeys(sources, everyone)
    for name in sources.keys() & layouts.keys():
        layout = layouts[name]
        classes[name] = _declared(layout.shared, tuple(c.over for c in layout.cuts), trace.replicas)
    computed = sorted(sources.keys() - layouts.keys(), key=lambda name: int(name[2:]))
    # What a loop carries comes from later values too.
    changed = True
    while changed:
        changed = False
        for name in computed:
            found = reduce(_meet, map(classes.__getitem__, sources[name]), everyone)
            if name in trace.exchanges:
                found = _after(*trace.exchanges[name], found)
            changed |= found != classes[name]
            classes[name] = found
    return {name: _spell(classes[name]) for name in names}
