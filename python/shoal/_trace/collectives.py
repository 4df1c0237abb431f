"""What replicas exchange. Each function takes one value, or a tree of them."""

import math
import operator
from collections.abc import Callable, Iterable

import numpy as np

from .axes import Ints, as_ints, one_axis, resized
from .casts import cast
from .constants import as_tensor, constant
from .dtypes import Shape
from .generic import from_index
from .groups import ALL, Group, Over, groups
from .kernels import to_index
from .layouts import joined_size
from .scope import current
from .trees import Tree, map_leaves
from .value import Operand, Traced, emit

_KINDS = ("add", "mean", "mul", "min", "max", "square_add", "and", "or")
# MLIR's integers have no sign, so the kind has to say it.
_KINDS_BY_FAMILY = {"u": {"min": "umin", "max": "umax"}, "b": {"min": "and", "max": "or"}}


def _group(over: Over) -> Group:
    """Returns the group, once it is known to fit the traced function's replicas."""
    group = groups(over)
    group.sizes(current().trace.replicas)
    return group


def _each(x: Tree, function: Callable[[Traced], Traced]) -> Tree:
    return map_leaves(lambda leaf: function(as_tensor(leaf)), x)


def _build(op: str, x: Traced, details: str, group: Group, shape: Shape | None = None) -> Traced:
    """Builds an op; `shape` is given for those that spell their result's type."""
    head = " ".join(filter(None, [f"shoal.{op}", x.ref, details, f"over {group} :"]))
    if shape is None:
        result = emit(head, x.shape, x.dtype)
    else:
        result = emit(f"{head} {x.type} ->", shape, x.dtype)
    current().trace.collectives[result.name] = op.split()[0], group
    return result


def _own_size(group: Group) -> Operand:
    """Returns the size of the replica's own group, as a uint64."""
    if len(group.sizes()) == 1:
        return np.uint64(group.size())
    sizes = np.zeros(current().trace.replicas, np.uint64)
    for members in group.members():
        sizes[list(members)] = len(members)
    return constant(sizes)[rank()]


def _reduce(
    op: str, kind: str, x: Traced, details: str, group: Group, shape: Shape | None = None
) -> Traced:
    if kind not in _KINDS:
        raise ValueError(f"expected one of the kinds {', '.join(_KINDS)}, but got {kind!r}")
    if kind == "mean" and x.dtype.kind == "u":
        return cast(_build(f"{op} add", x, details, group, shape) // _own_size(group), x.dtype)
    kind = _KINDS_BY_FAMILY.get(x.dtype.kind, {}).get(kind, kind)
    return _build(f"{op} {kind}", x, details, group, shape)


def _cut(x: Traced, dim: int | None, group: Group) -> tuple[str, Group, Shape]:
    """Returns the last arguments of `_build` for an op that gives each member a piece."""
    if dim is None:
        return "", group, (-(-x.size // group.size()),)
    dim = one_axis(dim, x.ndim)
    return f"dim {dim}", group, resized(x.shape, dim, -(-x.shape[dim] // group.size()))


def _known_rank(rank: int, group: Group) -> int:
    smallest = min(group.sizes())
    if not 0 <= operator.index(rank) < smallest:
        raise ValueError(f"expected a rank from 0 to {smallest - 1} in {group}, but got {rank}")
    return operator.index(rank)


def _root(root: Operand, group: Group) -> str:
    return f"root {to_index(root if isinstance(root, Traced) else _known_rank(root, group))}"


def rank(over: Over = ALL) -> Traced:
    """Returns the replica's place in its group, which promotes like a Python int."""
    group = _group(over)
    (name,) = current().add(f"shoal.rank over {group}")
    current().trace.collectives[name] = "rank", group
    return from_index(name)


def all_reduce(x: Tree, kind: str = "add", *, over: Over = ALL) -> Tree:
    """Gives every member the elementwise reduction over its group."""
    group = _group(over)
    return _each(x, lambda x: _reduce("all_reduce", kind, x, "", group))


def reduce_scatter(x: Tree, kind: str = "add", *, dim: int | None = None, over: Over = ALL) -> Tree:
    """Gives each member its piece of the reduction, cut as `slice` cuts."""
    group = _group(over)
    return _each(x, lambda x: _reduce("reduce_scatter", kind, x, *_cut(x, dim, group)))


def reduce(x: Tree, kind: str = "add", *, root: Operand = 0, over: Over = ALL) -> Tree:
    """Gives the member of rank `root` the reduction, and the others zeros."""
    group = _group(over)
    return _each(x, lambda x: _reduce("reduce", kind, x, _root(root, group), group))


def slice(x: Tree, *, dim: int | None = None, over: Over = ALL) -> Tree:
    """Gives each member its piece of its own value, along `dim` or else flattened.

    The last pieces are padded with zeros. Nothing is sent.
    """
    group = _group(over)
    return _each(x, lambda x: _build("slice", x, *_cut(x, dim, group)))


def all_gather(
    x: Tree, *, dim: int | None = None, shape: Ints | None = None, over: Over = ALL
) -> Tree:
    """Gives every member all values in rank order, joined along `dim` or else flattened.

    `shape` is that of the value that was cut into these pieces; it drops their padding.
    """
    group = _group(over)
    wanted = None if shape is None else as_ints(shape)

    def gather(x: Traced) -> Traced:
        if dim is None:
            size = joined_size(x.size, group.size(), None if wanted is None else math.prod(wanted))
            return _build("all_gather", x, "", group, (size,) if wanted is None else wanted)
        axis = one_axis(dim, x.ndim)
        whole = resized(x.shape, axis, x.shape[axis] * group.size()) if wanted is None else wanted
        if len(whole) != x.ndim or resized(whole, axis, x.shape[axis]) != x.shape:
            raise ValueError(
                f"expected a shape like {x.shape} but for axis {axis}, but got {whole}"
            )
        joined_size(x.shape[axis], group.size(), whole[axis])
        return _build("all_gather", x, f"dim {axis}", group, whole)

    return _each(x, gather)


def all_to_all(x: Tree, *, split: int, concat: int, over: Over = ALL) -> Tree:
    """Gives each member its piece along `split` of every value, joined along `concat`."""
    group = _group(over)

    def exchange(x: Traced) -> Traced:
        cut, joined, count = one_axis(split, x.ndim), one_axis(concat, x.ndim), group.size()
        if x.shape[cut] % count:
            raise ValueError(
                f"expected a size that {count} members divide along axis {cut}, but got "
                f"{x.shape[cut]}; pad it with np.pad"
            )
        piece = resized(x.shape, cut, x.shape[cut] // count)
        shape = resized(piece, joined, piece[joined] * count)
        return _build("all_to_all", x, f"split {cut} concat {joined}", group, shape)

    return _each(x, exchange)


def broadcast(x: Tree, *, root: Operand = 0, over: Over = ALL) -> Tree:
    """Gives every member the value of the one of rank `root`, which all must agree on."""
    group = _group(over)
    return _each(x, lambda x: _build("broadcast", x, _root(root, group), group))


def permute(x: Tree, pairs: Iterable[tuple[int, int]], *, over: Over = ALL) -> Tree:
    """Sends values along the (from, to) pairs of ranks. A member that gets none gets zeros."""
    group = _group(over)
    moves = [[_known_rank(source, group), _known_rank(to, group)] for source, to in pairs]
    return _each(x, lambda x: _build("permute", x, f"pairs {moves}", group))


def vary(x: Tree, *, over: Over = ALL) -> Tree:
    """Returns the value, which then no longer counts as equal within the group."""
    group = _group(over)
    return _each(x, lambda x: _build("vary", x, "", group))


def assume_shared(x: Tree, *, over: Over = ALL) -> Tree:
    """What `shoal.assume_shared` is in a traced function."""
    group = _group(over)
    return _each(x, lambda x: _build("assume_shared", x, "", group))
