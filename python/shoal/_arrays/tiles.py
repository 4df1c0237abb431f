"""One replica's tile while an operation is traced, and how tiles move between replicas."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._trace import Traced, collectives, kernel, loop_index
from .._trace.dispatch import Registry
from .._trace.groups import groups
from .._trace.joining import pad
from .._trace.reductions import reduce
from .._trace.shapes import expand_dims
from .tiling import UNCUT, Spread, Tiling, are_independent


class Tile(NamedTuple):
    """An operand's padding is zero, since the runtime clears that of every result."""

    value: Traced
    tiling: Tiling


class Operation(NamedTuple):
    function: Callable[..., Tile | list[Tile]]
    # How many leading parameters take tiles. The others are fixed when it is compiled.
    operands: int = 1


OPERATIONS = Registry[object, Operation](Operation)
# Makes the decorated function what the given NumPy functions do to distributed arrays.
implements = OPERATIONS.register


def coordinates(tiling: Tiling, axis: int) -> Traced:
    """Returns where a tile's elements lie along an axis of the whole, ready to broadcast."""
    spread, size = tiling.spreads[axis], tiling.tile[axis]
    start = 0 if spread == UNCUT else collectives.rank(spread.group) * size
    shape = [size if n == axis else 1 for n in range(len(tiling.shape))]
    return kernel(lambda: loop_index(axis) + start, shape)


_KINDS: dict[np.ufunc, str] = {
    np.add: "add",
    np.multiply: "mul",
    np.minimum: "min",
    np.maximum: "max",
}


def combine(ufunc: np.ufunc, part: Traced, spreads: Sequence[Spread], replicas: int) -> Traced:
    """Reduces the parts of the replicas that differ only in these digits, and gives it to all."""
    members: dict[int, list[int]] = {}
    for replica in range(replicas):
        first = replica - sum(spread.position(replica) * spread.stride for spread in spreads)
        members.setdefault(first, []).append(replica)
    if len(members) == replicas:
        return part
    over = groups(members.values())
    if part.dtype.kind == "c" and ufunc is not np.add:  # Collectives only add complex numbers.
        return reduce(ufunc, collectives.all_gather(expand_dims(part, 0), dim=0, over=over), 0)
    if part.dtype.kind == "b":
        kind = "or" if ufunc in (np.add, np.maximum, np.logical_or) else "and"
    else:
        kind = _KINDS[ufunc]
    total: Traced = collectives.all_reduce(part, kind, over=over)
    return total


def _with_spread(tiling: Tiling, axis: int, spread: Spread) -> Tiling:
    return tiling._replace(spreads=(*tiling.spreads[:axis], spread, *tiling.spreads[axis + 1 :]))


def _gather(x: Tile, axis: int) -> Tile:
    tiling, over = _with_spread(x.tiling, axis, UNCUT), x.tiling.spreads[axis].group
    return Tile(collectives.all_gather(x.value, dim=axis, shape=tiling.tile, over=over), tiling)


def _cut(x: Tile, axis: int, spread: Spread) -> Tile:
    piece = collectives.slice(x.value, dim=axis, over=spread.group)
    return Tile(piece, _with_spread(x.tiling, axis, spread))


def _move_cut(x: Tile, source: int, target: int) -> Tile:
    """Cuts an axis that is whole in place of another, which becomes whole."""
    spread = x.tiling.spreads[source]
    tiling = _with_spread(_with_spread(x.tiling, source, UNCUT), target, spread)
    widths = [(0, -size % spread.tiles * (n == target)) for n, size in enumerate(x.value.shape)]
    even = pad(x.value, widths)
    moved = collectives.all_to_all(even, split=target, concat=source, over=spread.group)
    return Tile(moved[tuple(map(slice, tiling.tile))], tiling)


def _swap_owners(x: Tile, tiling: Tiling) -> Tile:
    replicas = range(tiling.replicas)
    owners = {x.tiling.positions(replica): replica for replica in replicas}
    pairs = [(owners[tiling.positions(replica)], replica) for replica in replicas]
    return Tile(collectives.permute(x.value, pairs), tiling)


def retile(x: Tile, tiling: Tiling) -> Tile:
    """Returns the same array under another tiling. It gathers only where no exchange fits."""
    if x.tiling == tiling:
        return x
    if x.tiling.grid == tiling.grid and not tiling.has_copies:
        return _swap_owners(x, tiling)
    for axis, wanted in enumerate(tiling.spreads):
        spreads = x.tiling.spreads
        if spreads[axis] == UNCUT != wanted:
            if wanted in spreads:
                return retile(_move_cut(x, spreads.index(wanted), axis), tiling)
            if are_independent([*spreads, wanted]):
                return retile(_cut(x, axis, wanted), tiling)
    wrong = [n for n, now in enumerate(x.tiling.spreads) if now not in (UNCUT, tiling.spreads[n])]
    # A cut that another axis wants may yet move there, so it goes last.
    axis = min(wrong, key=lambda n: x.tiling.spreads[n] in tiling.spreads)
    return retile(_gather(x, axis), tiling)
