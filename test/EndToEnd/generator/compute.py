"""Adds the ops of one replica that meet collectives in memory: views and elementwise consumers."""

import numpy as np

from . import model
from .builder import Tensor, commas, types_of
from .collectives import pick_index, pick_shape, same_type_collective
from .groups import alone


def _operators(element):
    """Each op's name, its meaning, and the kind of fold that rounds as it does."""
    if element in model.INTEGERS:
        names = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "xori": np.bitwise_xor}
        return [(f"arith.{name}", meaning, None) for name, meaning in names.items()]
    if element in model.FLOATS:
        return [
            ("arith.addf", np.add, "add"),
            ("arith.subf", np.subtract, "add"),
            ("arith.mulf", np.multiply, "mul"),
            ("arith.maximumf", np.maximum, None),
        ]
    if element in model.COMPLEXES:
        return [("complex.add", np.add, "add"), ("complex.sub", np.subtract, "add")]
    if element == "i1":
        return [("arith.xori", np.bitwise_xor, None), ("arith.ori", np.bitwise_or, None)]
    return []


def _pick_operator(block, element):
    name, function, kind = block.rng.choice(_operators(element))

    def meaning(left, right):
        if kind and model.may_round(kind, np.stack(np.broadcast_arrays(left, right))):
            block.module.rounded = True
        return function(left, right)

    return name, meaning


def _empty(block, type_):
    return block.emit_many(f"tensor.empty() : {type_}", [str(type_)], lambda _: [None])[0]


def constant(block, type_):
    data = block.module.sample(type_.shape, type_.element)
    bits = f'"0x{data.tobytes().hex()}"'
    literal = str(data.tolist()).lower() if type_.element == "i1" else bits
    text = f"arith.constant dense<{literal if type_.count else ''}> : {type_}"
    return block.emit(text, type_, lambda: np.stack([data] * block.module.replicas))


def _find_or_make(block, type_):
    exists = any(value.type == type_ for value in block.values)
    return block.pick(type_) if exists else constant(block, type_)


def elementwise(block, x):
    """`x` and something of its type."""
    if x.type.element in model.COMPLEXES + model.FP8S:
        return generic(block, x)
    y = block.pick(x.type)
    name, meaning = _pick_operator(block, x.type.element)
    return block.emit(f"{name} {x}, {y} : {x.type}", x.type, meaning, x, y)


def generic(block, x):
    """A kernel on a collective of `x`, with a second operand that may be broadcast or a
    collective too, and a destination that may still be needed."""
    rng, element, rank = block.rng, x.type.element, len(x.type.shape)
    first = same_type_collective(block, x)
    if not _operators(element):
        return first
    dims = [dim for dim in range(rank) if rng.random() < 0.7]
    second = _find_or_make(block, x.type.with_shape(x.type.shape[dim] for dim in dims))
    if rng.random() < 0.5:
        second = same_type_collective(block, second)
    updates = rng.random() < 0.5
    destination = block.pick(x.type) if updates else _empty(block, x.type)

    (inner, combine), (outer, update) = (_pick_operator(block, element) for _ in range(2))
    a, b, out, combined, updated = (block.module.name("%s") for _ in range(5))
    every = commas(f"d{dim}" for dim in range(rank))
    maps = [every, commas(f"d{dim}" for dim in dims), every]
    text = f"""linalg.generic {{
    indexing_maps = [{commas(f"affine_map<({every}) -> ({used})>" for used in maps)}],
    iterator_types = [{commas(['"parallel"'] * rank)}]}}
    ins({first}, {second} : {types_of([first, second])}) outs({destination} : {x.type}) {{
^bb0({a}: {element}, {b}: {element}, {out}: {element}):
  {combined} = {inner} {a}, {b} : {element}
  {updated} = {outer} {out if updates else a}, {combined} : {element}
  linalg.yield {updated} : {element}
}} -> {x.type}"""

    def meaning(left, right, old):
        right = np.expand_dims(right, [dim + 1 for dim in range(rank) if dim not in dims])
        return update(old if updates else left, combine(left, right))

    return block.emit(text, x.type, meaning, first, second, destination)


def convert(block, x):
    """Changes the element's width, so that the result cannot simply take the operand's place."""
    if x.type.element in model.INTEGERS:
        choices, widen, narrow = model.INTEGERS, "extsi", "trunci"
    elif x.type.element in model.FLOATS:
        choices = model.FLOATS if x.type.element == "f32" else ["f32"]
        widen, narrow = "extf", "truncf"
    else:
        return elementwise(block, x)
    to = Tensor(x.type.shape, block.rng.choice([c for c in choices if c != x.type.element]))
    dtype = model.DTYPES[to.element]
    op = widen if dtype.itemsize > model.DTYPES[x.type.element].itemsize else narrow
    return block.emit(f"arith.{op} {x} : {x.type} to {to}", to, lambda a: a.astype(dtype), x)


def _pick_window(block, type_):
    """Returns a window's text, its type, its run-time offset, and what indexes it in NumPy."""
    rng = block.rng
    strides = [rng.choice([1, 1, 1, 2]) for _ in type_.shape]
    most = [-(-size // stride) for size, stride in zip(type_.shape, strides, strict=True)]
    sizes = [rng.choice([size, rng.randint(1, size)]) for size in most]
    spans = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides, strict=True)]
    rooms = [size - span + 1 for size, span in zip(type_.shape, spans, strict=True)]
    first = pick_index(block, alone(block.module.replicas), rooms[0])
    others = [rng.randrange(room) for room in rooms[1:]]

    def window(offset):
        starts = zip([offset, *others], spans, strides, strict=True)
        return tuple(slice(start, start + span, stride) for start, span, stride in starts)

    return f"[{commas([first, *others])}] {sizes} {strides}", type_.with_shape(sizes), first, window


def extract_slice(block, x):
    text, to, offset, window = _pick_window(block, x.type)
    if block.rng.random() < 0.5:
        to = to.with_shape(size for size in to.shape if size != 1)

    def meaning(rows, offsets):
        parts = [row[window(start)] for row, start in zip(rows, offsets, strict=True)]
        return np.stack(parts).reshape(len(rows), *to.shape)

    return block.emit(f"tensor.extract_slice {x}{text} : {x.type} to {to}", to, meaning, x, offset)


def insert_slice(block, x):
    """Replaces a window of `x` by a collective of a window of something, perhaps of `x` too."""
    text, type_, offset, window = _pick_window(block, x.type)
    source = block.pick(x.type)
    part = block.emit(
        f"tensor.extract_slice {source}{[0] * len(type_.shape)} {list(type_.shape)} "
        f"{[1] * len(type_.shape)} : {x.type} to {type_}",
        type_,
        lambda rows: rows[(slice(None), *map(slice, type_.shape))],
        source,
    )
    if block.rng.random() < 0.7:
        part = same_type_collective(block, part)

    def meaning(parts, rows, offsets):
        rows = rows.copy()
        for row, new, start in zip(rows, parts, offsets, strict=True):
            row[window(start)] = new
        return rows

    text = f"tensor.insert_slice {part} into {x}{text} : {type_} into {x.type}"
    return block.emit(text, x.type, meaning, part, x, offset)


def reshape(block, x):
    def change(op, value, shape, tail):
        to = value.type.with_shape(shape)
        dims = list(range(max(len(shape), len(value.type.shape))))
        text = f"tensor.{op} {value} [{dims}]{tail} : {value.type} into {to}"
        return block.emit(text, to, lambda rows: rows.reshape(len(rows), *shape), value)

    if len(x.type.shape) > 1:
        x = change("collapse_shape", x, [x.type.count], "")
    shape = pick_shape(block.rng, x.type.count)
    return change("expand_shape", x, shape, f" output_shape {shape}") if len(shape) > 1 else x


def transpose(block, x):
    order = block.rng.sample(range(len(x.type.shape)), len(x.type.shape))
    to = x.type.with_shape(x.type.shape[dim] for dim in order)
    operands = f"ins({x} : {x.type}) outs({_empty(block, to)} : {to})"
    axes = [0, *(dim + 1 for dim in order)]
    text = f"linalg.transpose {operands} permutation = {order}"
    return block.emit(text, to, lambda rows: rows.transpose(axes), x)


def view(block, x):
    if not x.type.shape or not x.type.count:
        return constant(block, x.type)
    choices = [extract_slice, extract_slice, insert_slice, insert_slice, reshape, transpose]
    return block.rng.choice(choices)(block, x)
