"""Collectives, over the process groups that the StableHLO specification defines."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from shoal._trace import Traced, cast, constant, element, kernel, loop_index
from shoal._trace import collectives as shoal
from shoal._trace.axes import resized
from shoal._trace.dtypes import INT64
from shoal._trace.groups import ALL, Group, canonical_group, strided
from shoal._trace.ufuncs import where

from ..evaluator import Evaluator, kind_of, rule
from ..graph import ASSUME_SHARED, Op
from ..views import View

Lists: TypeAlias = list[list[int]]
# With a channel, these go across partitions only.
_WITHOUT_GLOBAL_IDS = ("all_to_all", "collective_broadcast", "collective_permute")


def _processes(grid: Evaluator, op: Op, listed: Lists, is_whole: bool) -> Lists:
    """Turns lists of ids into lists of processes. `is_whole` if they must name every id."""
    replicas, partitions = range(grid.replicas), range(grid.partitions)
    if op.attributes.get("channel_id", 0) <= 0:
        mode, count = "replica", len(replicas)
    elif op.name in _WITHOUT_GLOBAL_IDS:
        mode, count = "partition", len(partitions)
    elif op.attributes.get("use_global_device_ids"):
        mode, count = "process", len(replicas) * len(partitions)
    else:
        mode, count = "replica and all partitions", len(replicas)
    if is_whole and not listed:
        listed = [list(range(count))]
    named = sorted(x for ids in listed for x in ids)
    if named != list(range(count)) if is_whole else not set(named) <= set(range(count)):
        raise ValueError(
            f"expected {op.name} to name {'each' if is_whole else 'only'} {mode.split()[0]} id "
            f"from 0 to {count - 1}, but got {listed}; the grid has replicas={grid.replicas} and "
            f"partitions={grid.partitions}"
        )
    width = len(partitions)
    if mode == "replica":
        return [[r * width + p for r in ids] for ids in listed for p in partitions]
    if mode == "partition":
        return [[r * width + p for p in ids] for ids in listed for r in replicas]
    if mode == "process":
        return listed
    return [[r * width + p for p in partitions for r in ids] for ids in listed]


def _listed(op: Op) -> Lists:
    """Shorter groups are padded with -1."""
    return [ids for row in op["replica_groups"] if (ids := [x for x in row if x != -1])]


def _group(grid: Evaluator, op: Op) -> Group:
    return canonical_group(_processes(grid, op, _listed(op), is_whole=True))


def _checked(op: Op, results: list[Traced]) -> list[Traced]:
    for x, declared in zip(results, op.results, strict=True):
        if x.shape != declared.shape:
            raise ValueError(
                f"expected {op.name} to have the shape {x.shape}, which its process groups give "
                f"it, but it has {declared.shape}"
            )
    return results


def _fold(evaluator: Evaluator, op: Op, x: Traced, group: Group) -> Traced:
    """Gathers the members' values, and folds them in rank order with the op's reducer."""
    members, reducer, rank = group.members(), op.regions[0], x.ndim
    longest, loops = max(map(len, members)), [*range(rank)]
    if all(len(ids) == longest for ids in members):
        rows = shoal.all_gather(x[None], dim=0, over=group)
        return kernel(
            lambda x, total: evaluator.call(reducer, total, x)[0],
            x.shape,
            [(rows[1:], [rank, *loops])],
            reduce=[longest - 1],
            start=rows[0],
        )
    # Groups that differ in size cannot gather, so each picks its rows from those of all.
    table = np.full((sum(map(len, members)), longest), -1)
    for ids in members:
        table[list(ids), : len(ids)] = ids
    own, rows = constant(table)[shoal.rank()], shoal.all_gather(x[None], dim=0)

    def step(row: Traced, total: Traced) -> Traced:
        x = element(rows, [row, *map(loop_index, loops)])
        return where(row < 0, total, evaluator.call(reducer, total, x)[0])

    return kernel(step, x.shape, [(own[1:], [rank])], reduce=[longest - 1], start=rows[own[0]])


@rule("all_reduce")
def _all_reduce(evaluator: Evaluator, op: Op, *operands: View) -> list[Traced]:
    group, kind = _group(evaluator, op), kind_of(op)
    values = [cast(x.value, result.dtype) for x, result in zip(operands, op.results, strict=True)]
    if kind is None:
        return [_fold(evaluator, op, x, group) for x in values]
    return [shoal.all_reduce(x, kind, over=group) for x in values]


@rule("reduce_scatter")
def _reduce_scatter(evaluator: Evaluator, op: Op, operand: View) -> list[Traced]:
    group, kind, dim = _group(evaluator, op), kind_of(op), op["scatter_dimension"]
    x = cast(operand.value, op.dtype)
    if x.shape[dim] % group.size():
        raise ValueError(f"expected a size that {group.size()} divides, but got {x.shape[dim]}")
    if kind is None:
        return _checked(op, [shoal.slice(_fold(evaluator, op, x, group), dim=dim, over=group)])
    return _checked(op, [shoal.reduce_scatter(x, kind, dim=dim, over=group)])


@rule("all_gather")
def _all_gather(grid: Evaluator, op: Op, *operands: View) -> list[Traced]:
    values = [x.value for x in operands]
    return _checked(op, shoal.all_gather(values, dim=op["all_gather_dim"], over=_group(grid, op)))


@rule("all_to_all")
def _all_to_all(grid: Evaluator, op: Op, *operands: View) -> list[Traced]:
    group, split, concat = _group(grid, op), op["split_dimension"], op["concat_dimension"]
    if op["split_count"] != group.size():
        raise ValueError(f"expected a split_count of {group.size()}, but got {op['split_count']}")
    values = [x.value for x in operands]
    return _checked(op, shoal.all_to_all(values, split=split, concat=concat, over=group))


@rule("collective_broadcast")
def _collective_broadcast(grid: Evaluator, op: Op, *operands: View) -> list[Traced]:
    """A process that is in no group gets zeros."""
    listed = _processes(grid, op, _listed(op), is_whole=not _listed(op))
    is_member = np.isin(range(grid.replicas * grid.partitions), [x for ids in listed for x in ids])
    group = canonical_group([*listed, *np.flatnonzero(~is_member)[:, None].tolist()])
    results = [shoal.broadcast(x.value, over=group) for x in operands]
    if is_member.all():
        return results
    return [where(constant(is_member)[shoal.rank()], x, np.zeros((), x.dtype)) for x in results]


def _within_groups(pairs: Lists, count: int) -> tuple[Group, Sequence[tuple[int, int]]]:
    """Finds the smallest groups that all do the same, so that the others need not take part."""
    divisors = [n for n in range(1, count) if count % n == 0]
    for size in divisors[1:]:
        for stride in (n for n in divisors if count // size % n == 0):
            block = stride * size
            if any(a // block != b // block or (b - a) % stride for a, b in pairs):
                continue
            moves = {(a // stride % size, b // stride % size) for a, b in pairs}
            if len(moves) * (count // size) == len(pairs):
                return canonical_group(strided(stride, size).members(count)), sorted(moves)
    return ALL, [(a, b) for a, b in pairs]


@rule("collective_permute")
def _collective_permute(grid: Evaluator, op: Op, x: View) -> Traced | View:
    pairs = _processes(grid, op, op["source_target_pairs"], is_whole=False)
    if not pairs:
        return View(np.zeros((), x.dtype), (), x.shape)
    group, moves = _within_groups(pairs, grid.replicas * grid.partitions)
    return constant(shoal.permute(x.value, moves, over=group))


@rule("replica_id", "partition_id")
def _process_id(grid: Evaluator, op: Op) -> Traced:
    """`stride` and `size` pick a digit of the id: see `rewrites.py`."""
    step, count = (
        (grid.partitions, grid.replicas) if op.name == "replica_id" else (1, grid.partitions)
    )
    stride = op.attributes.get("stride", 1)
    digit = strided(step * stride, op.attributes.get("size", count // stride))
    return cast(cast(shoal.rank(canonical_group(digit.members())), INT64), op.dtype)


@rule(ASSUME_SHARED)
def _assume_shared(_: Evaluator, op: Op, *operands: View) -> list[Traced]:
    if [(x.shape, x.dtype) for x in operands] != [(x.shape, x.dtype) for x in op.results]:
        raise ValueError(f"expected {op.name} to have results of its operands' types")
    group = canonical_group(_listed(op)) if "replica_groups" in op.attributes else ALL
    return [constant(shoal.assume_shared(x.value, over=group)) for x in operands]


@rule("shoal.slice")
def _slice(_: Evaluator, op: Op, x: View) -> Traced | View:
    dim, over, _size = op["cut"]
    if dim not in x.dims:
        return x._replace(shape=resized(x.shape, dim, op.shape[dim]))
    return constant(shoal.slice(x.value, dim=dim, over=over))


@rule("shoal.all_gather")
def _join(_: Evaluator, op: Op, x: View) -> Traced:
    return constant(shoal.all_gather(x.value, dim=op["cut"].dim, over=op["cut"].over))


@rule("shoal.all_reduce")
def _total(_: Evaluator, op: Op, x: View) -> Traced:
    return constant(shoal.all_reduce(x.value, op["kind"], over=op["over"]))
