"""What the collectives mean, for one group.

`members` stacks the group's operands in rank order, and so does each function's result.
"""

import math

import ml_dtypes
import numpy as np
from element_types import TYPES

INTEGERS = ["i8", "i16", "i32", "i64"]
FLOATS = ["f16", "bf16", "f32", "f64"]
COMPLEXES = ["complex<f32>", "complex<f64>"]
FP8S = ["f8E4M3FN", "f8E5M2"]
DTYPES = {name: np.dtype(TYPES[name]) for name in ["i1", *INTEGERS, *FP8S, *FLOATS, *COMPLEXES]}

COMBINERS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


def kinds_of(element):
    arithmetic = ["add", "mean", "mul", "min", "max", "square_add"]
    if element in INTEGERS:
        return [*arithmetic, "umin", "umax", "and", "or"]
    if element in FLOATS:
        return arithmetic
    if element in COMPLEXES:
        return ["add", "mean"]
    return ["and", "or"] if element == "i1" else []


def parts(array):
    """Puts the two halves of complex numbers on a last axis."""
    return array[..., None].copy().view(array.real.dtype) if array.dtype.kind == "c" else array


def fold(kind, members):
    """The left fold in rank order, as an array of one member."""
    dtype, size = members.dtype, len(members)
    if dtype.kind == "c":
        return fold(kind, parts(members)).view(dtype)[..., 0]
    if dtype in (DTYPES["f16"], DTYPES["bf16"]):
        return fold(kind, members.astype(np.float32)).astype(dtype)
    match kind:
        case "umin" | "umax":
            return fold(kind[1:], members.view(f"u{dtype.itemsize}")).view(dtype)
        case "square_add":
            return fold("add", members * members)
        case "mean" if dtype.kind == "i":
            total = fold("add", members)
            return total // size + ((total < 0) & (total % size != 0))
        case "mean":
            return fold("add", members) / size
    return COMBINERS[kind].accumulate(members, dtype=dtype)[-1:]


def may_round(kind, members):
    """Whether folding in another order, or in the element's own precision, may change the bits."""
    if members.dtype.kind in "ib" or kind in ("min", "max"):
        return False
    if kind == "mean" and len(members).bit_count() != 1:
        return True
    values = parts(members)
    exact_up_to = 2.0 ** (ml_dtypes.finfo(values.dtype).nmant + 1)
    # Whole multiples of one unit combine exactly while they stay small.
    for unit in (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16):
        counts = np.abs(values.astype(np.float64)) / unit
        if np.all(counts % 1 == 0):
            worst = fold("add" if kind == "mean" else kind, np.maximum(counts, 1))
            return bool(np.any(worst > exact_up_to))
    return True


def piece(whole, dim, rank, size):
    """Piece `rank` of `size`, zero past the end. Without `dim` the whole is flattened first."""
    if dim is None:
        return piece(whole.reshape(-1), 0, rank, size)
    length = math.ceil(whole.shape[dim] / size)
    rows = np.moveaxis(whole, dim, 0)[rank * length : (rank + 1) * length]
    padded = np.zeros((length, *rows.shape[1:]), whole.dtype)
    padded[: len(rows)] = rows
    return np.moveaxis(padded, 0, dim)


def all_reduce(members, kind):
    return np.repeat(fold(kind, members), len(members), axis=0)


def slice_(members, dim):
    return np.stack([piece(members[r, ...], dim, r, len(members)) for r in range(len(members))])


def reduce_scatter(members, kind, dim):
    return slice_(all_reduce(members, kind), dim)


def all_gather(members, dim, shape):
    if dim is None:
        whole = members.reshape(-1)[: math.prod(shape)].reshape(shape)
    else:
        whole = np.concatenate(members, dim)[tuple(map(slice, shape))]
    return np.stack([whole] * len(members))


def all_to_all(members, split, concat):
    sent = [np.split(member, len(members), split) for member in members]
    return np.stack([np.concatenate(received, concat) for received in zip(*sent, strict=True)])


def broadcast(members, root):
    return members[[root] * len(members)]


def reduce(members, kind, root):
    result = np.zeros_like(members)
    result[[root]] = fold(kind, members)
    return result


def permute(members, pairs):
    result = np.zeros_like(members)
    for source, destination in pairs:
        result[[destination]] = members[[source]]
    return result
