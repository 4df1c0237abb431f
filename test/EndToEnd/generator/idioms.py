"""Adds runs of collectives that the compiler may simplify, and near misses that it may not."""

import numpy as np

from . import collectives, compute, model
from .builder import Block
from .groups import consecutive, divisors, orthogonal, pick_groups


def _mostly(block, usual, other):
    return usual if block.rng.random() < 0.8 else other


def _groups(block, *, ragged):
    return pick_groups(block.rng, block.together, ragged=ragged)


def _cut(block, x):
    return _groups(block, ragged=False), block.rng.choice([None, *range(len(x.type.shape))])


def _kind(block, x):
    kinds = model.kinds_of(x.type.element)
    return block.rng.choice([kinds[0], kinds[0], kinds[1], *kinds])


def _add(block, x, y):
    name = "arith.addf" if x.type.element in model.FLOATS else "arith.addi"

    def meaning(left, right):
        block.module.rounded |= model.may_round("add", np.stack([left, right]))
        return left + right

    return block.emit(f"{name} {x}, {y} : {x.type}", x.type, meaning, x, y)


def _of_equal_values(block, x):
    """A collective whose groups lie inside those that share its operand."""
    together, block.together = block.together, _groups(block, ragged=True)
    result = collectives.any_collective(block, collectives.equalize(block, x, block.together))
    block.together = together
    return result


def _slice_of_reduction(block, x):
    cut = _cut(block, x)
    whole = collectives.all_reduce(block, x, _mostly(block, cut[0], None))
    return collectives.slice_(block, whole, cut)


def _slice_of_gather(block, x):
    cut = _cut(block, x)
    piece = compute.elementwise(block, _offer(block, collectives.slice_(block, x, cut)))
    padded = compute.elementwise(block, _offer(block, compute.constant(block, piece.type)))
    whole = collectives.gather_to(block, block.rng.choice([piece, padded]), cut, x.type.shape)
    return collectives.slice_(block, whole, _mostly(block, cut, None))


def _offer(block, value):
    block.values.append(value)
    return value


def _rows_then_columns(block, x):
    replicas, kind = block.module.replicas, _kind(block, x)
    size = block.rng.choice(divisors(replicas))
    for groups in consecutive(replicas, size), orthogonal(replicas, replicas // size):
        fits = groups if groups.lies_within(block.together) else None
        x = collectives.all_reduce(block, x, _mostly(block, fits, None), _mostly(block, kind, None))
    return x


def _sum_of_reductions(block, x):
    groups, kind = _groups(block, ragged=True), _kind(block, x)
    left = collectives.all_reduce(block, x, groups, kind)
    right = collectives.all_reduce(block, block.pick(x.type), _mostly(block, groups, None), kind)
    return _add(block, left, right)


def _accumulation(block, x):
    groups = _groups(block, ragged=True)
    trip_count = collectives.pick_index(block, groups, 4)
    counter, total = block.module.value("index"), block.module.value(x.type)
    body = Block(block.module, block.values, groups, block.seed, counter, block.depth + 1)
    term = compute.elementwise(body, _mostly(block, x, total))
    following = _add(body, total, collectives.all_reduce(body, term, groups, _kind(block, x)))
    start, zero, one = block.pick(x.type), block.constant(0), block.constant(1)

    def meaning(data):
        rows, counts = data[start].copy(), data[trip_count]
        for iteration in range(counts.max()):
            arguments = [(counter, np.full_like(counts, iteration)), (total, rows)]
            rows[iteration < counts] = body.run(data, arguments, [following])[0][iteration < counts]
        return [rows]

    head = f"scf.for {counter} = {zero} to {trip_count} step {one} iter_args({total} = {start})"
    text = f"{head} -> {x.type} {body.text('scf.yield', [following])}"
    return block.emit_many(text, [x.type], meaning)[0]


def _move_of_cast(block, x):
    moves = [collectives.all_gather, collectives.all_to_all, collectives.permute]
    return block.rng.choice(moves)(block, compute.convert(block, x))


def any_idiom(block, x):
    idioms = [_of_equal_values, _of_equal_values, _slice_of_gather]
    if x.type.element in model.INTEGERS + model.FLOATS:
        idioms += [_slice_of_reduction, _rows_then_columns, _move_of_cast]
    # The model cannot tell when a 16-bit sum that is reassociated stays exact.
    if x.type.element in [*model.INTEGERS, "f32", "f64"]:
        idioms += [_sum_of_reductions, _accumulation]
    return block.rng.choice(idioms)(block, x)
