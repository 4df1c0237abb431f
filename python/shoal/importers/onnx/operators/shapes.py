"""Operators that read shapes, make tensors or rearrange elements."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from shoal._trace import Traced, constant
from shoal._trace.axes import one_axis, some_axes
from shoal._trace.joining import part
from shoal._trace.kernels import broadcast_shapes

from ..graph import Array
from .registry import Context, Tensor, choice, operator

operator("Shape")(lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64))
operator("Size")(lambda x: np.int64(x.size))
operator("Transpose")(lambda x, *, perm=None: np.transpose(x, perm))
operator("Concat")(lambda *xs, axis=1: np.concatenate(xs, axis))
operator("Squeeze", known=["axes"])(lambda x, axes=None: np.squeeze(x, _tuple(axes)))
operator("Unsqueeze", known=["axes"])(lambda x, axes: np.expand_dims(x, axes))


def _tuple(axes: Sequence[int] | int | None) -> tuple[int, ...] | int | None:
    return tuple(axes) or None if isinstance(axes, Sequence) else axes


def check_lengths(count: int, **lists: Sequence[object]) -> None:
    for name, values in lists.items():
        if len(values) != count:
            raise ValueError(f"expected {count} values as {name}, but got {list(values)}")


@operator("Reshape", known=["shape"])
def _reshape(x: Tensor, shape: list[int], *, allowzero: int = 0) -> Tensor:
    if min(shape, default=0) < -1 or (not allowzero and 0 in shape[x.ndim :]):
        raise ValueError(f"expected a shape for a tensor of the shape {x.shape}, but got {shape}")
    return x.reshape([size if size or allowzero else x.shape[n] for n, size in enumerate(shape)])


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else one_axis(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Expand", known=["shape"])
def _expand(x: Tensor, shape: list[int]) -> Tensor:
    return np.broadcast_to(x, broadcast_shapes(x.shape, tuple(shape)))


@operator("Tile", known=["repeats"])
def _tile(x: Tensor, repeats: list[int]) -> Tensor:
    check_lengths(x.ndim, repeats=repeats)
    if min(repeats, default=0) < 0:
        raise ValueError(f"expected no negative repeats, but got {repeats}")
    return np.tile(x, repeats)


@operator("ConstantOfShape", known=["shape"])
def _constant_of_shape(shape: list[int], *, value: Array | None = None) -> Tensor:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


@operator("Range", known=["start", "limit", "delta"])
def _range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    start, limit, delta = (np.asarray(x).item() for x in (start, limit, delta))
    if not delta:
        raise ValueError("expected a delta other than 0")
    return np.arange(start, limit, delta)


@operator("Split", known=["split"])
def _split(
    x: Tensor,
    split: list[int] | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    context: Context,
) -> list[Tensor]:
    axis = one_axis(axis, x.ndim)
    size, count = x.shape[axis], context.outputs
    if not split:
        each = -(-size // count) if num_outputs else size // count
        split = [each] * (count - 1) + [size - each * (count - 1) if num_outputs else each]
    if len(split) != count or sum(split) != size or min(split) < 0:
        raise ValueError(f"expected {count} sizes that add up to {size}, but got {split}")
    return [part(x, axis, *ends) for ends in pairwise(accumulate(split, initial=0))]


def pad_or_crop(
    x: Tensor, widths: Sequence[tuple[int, int]], fill: Tensor = 0, mode: str = "constant"
) -> Tensor:
    """Pads each axis before and after; a negative width removes elements."""
    pairs = list(zip(widths, x.shape, strict=True))
    shape = [low + size + high for (low, high), size in pairs]
    if min(shape, default=0) < 0:
        raise ValueError(f"expected pads that leave no negative size, but they leave {shape}")
    x = x[tuple(slice(max(-low, 0), max(size + min(high, 0), 0)) for (low, high), size in pairs)]
    if not x.size and mode == "constant":
        return np.broadcast_to(fill, shape).astype(x.dtype)
    if not any(width > 0 for pair in widths for width in pair):
        return x
    options: Tensor = {"constant_values": fill} if mode == "constant" else {"mode": mode}
    return np.pad(constant(x) if isinstance(fill, Traced) else x, np.maximum(widths, 0), **options)


@operator("Pad", known=["pads", "axes"])
def _pad(
    x: Tensor,
    pads: list[int],
    value: Tensor = None,
    axes: list[int] | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    choice("mode", mode, dict.fromkeys(["constant", "reflect", "edge", "wrap"]))
    chosen = some_axes(axes, x.ndim)
    check_lengths(2 * len(chosen), pads=pads)
    widths = {axis: (pads[n], pads[len(chosen) + n]) for n, axis in enumerate(chosen)}
    fill = np.reshape(0 if value is None else value, ())
    return pad_or_crop(x, [widths.get(axis, (0, 0)) for axis in range(x.ndim)], fill, mode)


@operator("Trilu")
def _triangle(x: Tensor, k: Tensor = None, *, upper: int = 1) -> Tensor:
    rows, columns = (np.arange(size) for size in x.shape[-2:])
    diagonals = (constant(columns) if isinstance(x, Traced) else columns) - rows[:, None]
    k = 0 if k is None else k.reshape(())
    return np.where(diagonals >= k if upper else diagonals <= k, x, np.zeros((), x.dtype))


@operator("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    if choice("mode", mode, {"DCR": True, "CRD": False}):
        x = x.reshape(batch, *block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, *block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * blocksize, width * blocksize)


@operator("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = choice("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    x = x.reshape(batch, channels, rows, blocksize, columns, blocksize).transpose(order)
    return x.reshape(batch, channels * blocksize**2, rows, columns)
