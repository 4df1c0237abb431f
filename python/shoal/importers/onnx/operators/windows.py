"""Convolutions and pools: operators that slide a window over the axes after the first two."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from shoal._trace import Shape, constant, kernel, widened
from shoal._trace.dtypes import extremes
from shoal._trace.generic import IndexMap
from shoal._trace.kernels import broadcast_to

from .layers import per_channel
from .registry import Context, Tensor, choice, operator
from .shapes import check_lengths, pad_or_crop

Ints: TypeAlias = Sequence[int] | None
# How much of an odd padding goes in front, if `auto_pad` decides it.
_AUTO_PADS = {"NOTSET": None, "VALID": None, "SAME_UPPER": 0, "SAME_LOWER": 1}


class _Axis(NamedTuple):
    """How a window moves along one axis."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        room = self.before + self.size + self.after - self.span
        count = (room + self.ceil_mode * (self.stride - 1)) // self.stride + 1
        # Rounding up adds no window that starts in the padding.
        return count - bool(self.ceil_mode and (count - 1) * self.stride >= self.before + self.size)

    @property
    def widths(self) -> tuple[int, int]:
        """The padding that makes the axis end with the last window."""
        return self.before, (self.positions - 1) * self.stride + self.span - self.before - self.size

    def with_padding(self, total: int, extra_in_front: int) -> "_Axis":
        before = (total + extra_in_front) // 2
        return self._replace(before=before, after=total - before)


def _listed_axes(
    x: Tensor, taps: Sequence[int], strides: Ints, dilations: Ints, pads: Ints
) -> list[_Axis]:
    count = x.ndim - 2
    if count < 1:
        raise ValueError(f"expected a batch, channels and more axes, but got the shape {x.shape}")
    strides, dilations = strides or [1] * count, dilations or [1] * count
    pads = pads or [0] * 2 * count
    check_lengths(count, kernel_shape=taps, strides=strides, dilations=dilations)
    check_lengths(2 * count, pads=pads)
    if (least := min(*taps, *strides, *dilations)) < 1:
        raise ValueError(f"expected positive window sizes, strides and dilations, but got {least}")
    return list(map(_Axis, x.shape[2:], taps, strides, dilations, pads[:count], pads[count:]))


def _fitted(axes: Sequence[_Axis], auto_pad: str, ceil_mode: int = 0) -> list[_Axis]:
    in_front, fitted = choice("auto_pad", auto_pad, _AUTO_PADS), []
    for axis in axes:
        if in_front is not None:
            needed = (-(-axis.size // axis.stride) - 1) * axis.stride + axis.span - axis.size
            axis = axis.with_padding(max(needed, 0), in_front)
        elif auto_pad == "NOTSET":
            axis = axis._replace(ceil_mode=ceil_mode)
        if axis.positions < 1:
            raise ValueError(
                f"expected a window that fits an axis of {axis.before + axis.size + axis.after} "
                f"with its padding, but it spans {axis.span}"
            )
        fitted.append(axis)
    return fitted


def _padded(x: Tensor, axes: Sequence[_Axis], fill: Tensor = 0) -> Tensor:
    widths = [(0, 0)] * (x.ndim - len(axes)) + [axis.widths for axis in axes]
    return constant(pad_or_crop(x, widths, fill))


def _sliding(axes: Sequence[_Axis], positions: int, taps: int) -> IndexMap:
    """Returns the indices of a padded input, given where the two runs of loops start."""
    moving = (
        f"d{positions + n} * {a.stride} + d{taps + n} * {a.dilation}" for n, a in enumerate(axes)
    )
    return [0, 1, *moving]


def _convolve(x: Tensor, w: Tensor, bias: Tensor, axes: Sequence[_Axis], groups: int) -> Tensor:
    (batch, channels), (filters, depth, *taps) = x.shape[:2], w.shape
    if groups < 1 or channels != groups * depth or filters % groups:
        raise ValueError(
            f"expected weights for {channels} channels in {groups} groups, but got {w.shape}"
        )
    positions, count = [axis.positions for axis in axes], len(axes)
    x = _padded(x, axes)
    if depth == 1:
        # Matrices with so short a side would not pay for the copy below.
        w = constant(w).reshape(groups, filters // groups, *taps)
        y = kernel(
            lambda x, w, total: total + widened(x) * widened(w),
            [batch, *w.shape[:2], *positions],
            [
                (x, _sliding(axes, 3, 3 + count)),
                (w, [1, 2, *range(3 + count, 3 + 2 * count)]),
            ],
            reduce=taps,
            start=widened(np.zeros((), x.dtype)),
        )
    else:
        indices = _sliding(axes, 2 + count, 2)
        if any(axis.taps > 1 or axis.stride > 1 for axis in axes):
            x = kernel(lambda x: x, [batch, channels, *taps, *positions], [(x, indices)])
        inner = depth * math.prod(taps)
        columns = x.reshape(batch, groups, inner, math.prod(positions))
        y = np.matmul(widened(w.reshape(groups, filters // groups, inner)), widened(columns))
    y = y.reshape(batch, filters, *positions)
    return y if bias is None else y + per_channel(bias, y)


@operator("Conv")
def _conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    axes = _listed_axes(x, _taps(w, kernel_shape), strides, dilations, pads)
    return _convolve(x, w, bias, _fitted(axes, auto_pad), group)


def _taps(w: Tensor, kernel_shape: Ints) -> Shape:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"expected weights that end in {kernel_shape}, but got {w.shape}")
    return tuple(w.shape[2:])


@operator("ConvTranspose")
def _conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """A convolution with mirrored weights, over the input with zeros between its elements."""
    listed = _listed_axes(x, _taps(w, kernel_shape), strides, dilations, pads)
    in_front, axes = choice("auto_pad", auto_pad, _AUTO_PADS), []
    extras = output_padding or [0] * len(listed)
    check_lengths(len(listed), output_padding=extras)
    for n, (axis, extra) in enumerate(zip(listed, extras, strict=True)):
        if output_shape or in_front is not None:
            wanted = output_shape[n - len(listed)] if output_shape else axis.size * axis.stride
            total = (axis.size - 1) * axis.stride + extra + axis.span - wanted
            axis = (
                axis.with_padding(total, in_front != 0)
                if total > 0
                else axis._replace(before=0, after=total)
            )
        before, after = axis.span - 1 - axis.before, axis.span - axis.stride + extra - axis.after
        axes.append(_Axis(axis.size * axis.stride, axis.taps, 1, axis.dilation, before, after))
    spaced = x.reshape(*x.shape[:2], *(size for axis in listed for size in (axis.size, 1)))
    gaps = [(0, 0), (0, 0), *((0, gap) for axis in listed for gap in (0, axis.stride - 1))]
    x = pad_or_crop(spaced, gaps).reshape(*x.shape[:2], *(axis.size for axis in axes))
    channels, filters, *taps = w.shape
    w = np.flip(w, tuple(range(2, w.ndim))).reshape(group, channels // group, filters, *taps)
    w = np.swapaxes(w, 1, 2).reshape(group * filters, channels // group, *taps)
    return _convolve(x, w, bias, _fitted(axes, "NOTSET"), group)


def _pool(
    step: Callable[..., Tensor], x: Tensor, axes: Sequence[_Axis], start: Tensor, *more: Tensor
) -> Tensor:
    """Folds each window of `x`, which is padded with `start`. `more` are inputs of the kernel."""
    shape = [*x.shape[:2], *(axis.positions for axis in axes)]
    window = (_padded(x, axes, start), _sliding(axes, 2, x.ndim))
    return kernel(step, shape, [window, *more], reduce=[a.taps for a in axes], start=start)


@operator("AveragePool")
def _average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    axes = _fitted(_listed_axes(x, kernel_shape, strides, dilations, pads), auto_pad, ceil_mode)
    x, counts = widened(x), []
    for a in axes:
        read = np.add.outer(np.arange(a.positions) * a.stride, np.arange(a.taps) * a.dilation)
        inside = (a.before <= read) & (read < a.before + a.size)
        counts.append(a.taps if count_include_pad else inside.sum(1))
    total = _pool(np.add, x, axes, np.zeros((), x.dtype))
    return total / np.asarray(reduce(np.multiply.outer, counts), x.dtype)


@operator("MaxPool")
def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    context: Context,
) -> Tensor:
    axes = _fitted(_listed_axes(x, kernel_shape, strides, dilations, pads), auto_pad, ceil_mode)
    lowest = extremes(x.dtype)[0]
    y = _pool(np.maximum, x, axes, lowest)
    if context.outputs == 1:
        return y

    def first(place: Tensor, value: Tensor, top: Tensor, best: Tensor) -> Tensor:
        return np.where((value == top) | (value != value), np.minimum(best, place), best)

    area = math.prod(x.shape[2:])
    places = broadcast_to(np.arange(area).reshape(x.shape[2:]), x.shape)
    values = (_padded(x, axes, lowest), _sliding(axes, 2, x.ndim))
    found = _pool(first, places, axes, np.int64(area), values, (y, range(x.ndim)))
    if storage_order:
        found = constant(np.arange(area).reshape(x.shape[:1:-1]).T.ravel())[found]
    planes = np.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(axes))
    return y, found + planes * area
