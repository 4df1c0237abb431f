"""Adds ops of the `shoal` dialect to a block. Each function returns the last one's result."""

import math

import numpy as np

from . import model, ranks
from .groups import divisors, pick_groups

# No gather makes a tensor larger than this.
MAX_COUNT = 20_000


def pick_index(block, groups, bound):
    """An index below `bound` that is equal within each group, mostly not known until run time."""
    if block.rng.random() < 0.25:
        return block.constant(block.rng.randrange(bound))
    if block.rng.random() < 0.2:
        index = ranks.leader(block, groups)
    else:
        total = all_reduce(block, block.seed, groups, "add")
        word = block.emit(f"tensor.extract {total}[] : {total.type}", "i32", np.copy, total)
        index = block.emit(f"arith.index_castui {word} : i32 to index", "index", np.uint32, word)
    shift = block.counter or block.constant(block.rng.randrange(bound))
    index = block.emit(f"arith.addi {index}, {shift} : index", "index", np.add, index, shift)
    limit = block.constant(bound)
    return block.emit(f"arith.remui {index}, {limit} : index", "index", np.mod, index, limit)


def _groups(block, *, ragged):
    return pick_groups(block.rng, block.together, ragged=ragged)


def _pick_dim(block, x):
    return block.rng.choice([None, *range(len(x.type.shape))])


def _on(dim):
    return "" if dim is None else f" dim {dim}"


def _piece_type(type_, dim, size):
    shape, dim = ([type_.count], 0) if dim is None else (list(type_.shape), dim)
    shape[dim] = math.ceil(shape[dim] / size)
    return type_.with_shape(shape)


def _emit(block, head, groups, meaning, x, *more, to=None, kind=None):
    def on_group(members, *rest):
        if kind and model.may_round(kind, members):
            block.module.rounded = True
        return meaning(members, *rest)

    text = f"shoal.{head} over {groups} : {x.type}" + (f" -> {to}" if to else "")
    return block.emit(text, to or x.type, lambda *rows: groups.apply(on_group, *rows), x, *more)


def _kinds(x):
    return model.kinds_of(x.type.element)


def _pick_kind(block, x):
    """The first kind, mostly `add`, is the one that programs use most."""
    return block.rng.choice([_kinds(x)[0], *_kinds(x)])


def all_reduce(block, x, groups=None, kind=None):
    groups, kind = groups or _groups(block, ragged=True), kind or _pick_kind(block, x)
    head = f"all_reduce {kind} {x}"
    return _emit(block, head, groups, lambda m: model.all_reduce(m, kind), x, kind=kind)


def reduce_scatter(block, x, cut=None):
    groups, dim = cut or (_groups(block, ragged=False), _pick_dim(block, x))
    kind, to = _pick_kind(block, x), _piece_type(x.type, dim, groups.size)
    head = f"reduce_scatter {kind} {x}{_on(dim)}"
    return _emit(
        block, head, groups, lambda m: model.reduce_scatter(m, kind, dim), x, to=to, kind=kind
    )


def reduce(block, x):
    groups, kind = _groups(block, ragged=True), _pick_kind(block, x)
    root = pick_index(block, groups, groups.size)
    head = f"reduce {kind} {x} root {root}"
    return _emit(block, head, groups, lambda m, r: model.reduce(m, kind, r[0]), x, root, kind=kind)


def broadcast(block, x, groups=None):
    groups = groups or _groups(block, ragged=True)
    root = pick_index(block, groups, groups.size)
    head = f"broadcast {x} root {root}"
    return _emit(block, head, groups, lambda m, r: model.broadcast(m, r[0]), x, root)


def permute(block, x):
    groups = _groups(block, ragged=True)
    count = block.rng.randint(1, groups.size)
    sources, destinations = (block.rng.sample(range(groups.size), count) for _ in range(2))
    pairs = [list(pair) for pair in zip(sources, destinations, strict=True)]
    return _emit(block, f"permute {x} pairs {pairs}", groups, lambda m: model.permute(m, pairs), x)


def vary(block, x):
    return _emit(block, f"vary {x}", _groups(block, ragged=True), np.copy, x)


def slice_(block, x, cut=None):
    groups, dim = cut or (_groups(block, ragged=False), _pick_dim(block, x))
    to = _piece_type(x.type, dim, groups.size)
    return _emit(block, f"slice {x}{_on(dim)}", groups, lambda m: model.slice_(m, dim), x, to=to)


def gather_to(block, x, cut, shape):
    groups, dim = cut
    head, to = f"all_gather {x}{_on(dim)}", x.type.with_shape(shape)
    return _emit(block, head, groups, lambda m: model.all_gather(m, dim, to.shape), x, to=to)


def all_gather(block, x):
    rng, groups, dim = block.rng, _groups(block, ragged=False), _pick_dim(block, x)
    if x.type.count * groups.size > MAX_COUNT:
        return slice_(block, x)
    shape = list(x.type.shape)
    length = groups.size * (x.type.count if dim is None else shape[dim])
    if length and rng.random() < 0.5:
        length -= rng.randrange(groups.size)
    if dim is None:
        shape = pick_shape(rng, length)
    else:
        shape[dim] = length
    return gather_to(block, x, (groups, dim), shape)


def all_to_all(block, x):
    groups, shape = _groups(block, ragged=False), list(x.type.shape)
    splits = [dim for dim, size in enumerate(shape) if size % groups.size == 0]
    if not splits:
        return permute(block, x)
    split, concat = block.rng.choice(splits), block.rng.randrange(len(shape))
    shape[split] //= groups.size
    shape[concat] *= groups.size
    head, to = f"all_to_all {x} split {split} concat {concat}", x.type.with_shape(shape)
    return _emit(block, head, groups, lambda m: model.all_to_all(m, split, concat), x, to=to)


def scatter_and_gather(block, x):
    cut = _groups(block, ragged=False), _pick_dim(block, x)
    scatter = block.rng.choice([slice_, reduce_scatter]) if _kinds(x) else slice_
    return gather_to(block, scatter(block, x, cut), cut, x.type.shape)


def pick_shape(rng, count):
    """Any shape that has `count` elements."""
    shape = []
    while len(shape) < 2 and rng.random() < 0.6:
        shape.append(rng.choice(divisors(count) or [2]))
        count //= shape[-1]
    return shape if count == 1 and rng.random() < 0.5 else [*shape, count]


def equalize(block, x, groups):
    """Something of the type of `x` that is provably equal within each group."""
    reduces = _kinds(x) and block.rng.random() < 0.7
    return (all_reduce if reduces else broadcast)(block, x, groups)


def same_type_collective(block, x):
    reductions = [all_reduce] * 5 + [reduce] if _kinds(x) else []
    return block.rng.choice([broadcast, permute, scatter_and_gather, *reductions])(block, x)


def any_collective(block, x):
    moves = [all_gather, all_gather, all_to_all, all_to_all, slice_, vary]
    reductions = [reduce_scatter] * 3 if _kinds(x) else []
    return block.rng.choice([same_type_collective] * 6 + moves + reductions)(block, x)
