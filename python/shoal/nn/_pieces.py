"""What the layers share: axes that are split over a group, and the type that they compute in."""

import numpy as np

from .._trace import Operand, casts, constant, kernel, loop_index
from .._trace.axes import one_axis, resized
from .._trace.collectives import all_gather, all_reduce, rank, reduce_scatter
from .._trace.groups import Over, groups


def widened(x: Operand) -> Operand:
    """Returns f16 and bf16 as f32, and other types as they are."""
    return casts.widened(constant(x))


def check_piece(piece: int, whole: int, over: Over, what: str) -> None:
    members = groups(over).size()
    if piece != (expected := -(-whole // members)):
        raise ValueError(
            f"expected a piece of {expected}, as {what} of {whole} is split over {members} "
            f"replicas, but got {piece}"
        )


def places(piece: int, over: Over) -> Operand:
    """Returns where each element of the replica's piece lies along the whole axis."""
    first = rank(over) * piece
    return kernel(lambda: first + loop_index(0), [piece])


def mask_padding(x: Operand, size: int, *, over: Over, dim: int = -1, fill: Operand = 0) -> Operand:
    """Writes `fill` into the padding of `x`, a piece of an axis that is `size` long."""
    x = constant(x)
    dim = one_axis(dim, x.ndim)
    piece = x.shape[dim]
    check_piece(piece, size, over, "an axis")
    if piece * groups(over).size() == size:
        return x
    is_real = places(piece, over) < size
    return np.where(is_real.reshape(resized((1,) * x.ndim, dim, piece)), x, fill)


def join_sequence(x: Operand, over: Over, sequence: int | None) -> Operand:
    """Gathers the tokens of a sequence that is split, without the padding."""
    if sequence is None:
        return x
    x = constant(x)
    dim = one_axis(-2, x.ndim)
    check_piece(x.shape[dim], sequence, over, "a sequence")
    return all_gather(x, dim=dim, shape=resized(x.shape, dim, sequence), over=over)


def sum_parts(x: Operand, over: Over, sequence: int | None) -> Operand:
    """Sums over the group; with `sequence`, each member gets only its own tokens."""
    if sequence is None:
        return all_reduce(x, over=over)
    if (length := x.shape[one_axis(-2, x.ndim)]) != sequence:
        raise ValueError(f"expected the whole sequence of {sequence} tokens, but got {length}")
    return reduce_scatter(x, dim=-2, over=over)
