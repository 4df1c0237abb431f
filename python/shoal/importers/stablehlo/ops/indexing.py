"""Gathers and scatters."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from shoal._trace import Scalar, Traced, cast, constant, element, kernel, loop_index
from shoal._trace.control import fori_loop
from shoal._trace.dtypes import family
from shoal._trace.generic import IndexMap, Input
from shoal._trace.kernels import kernels
from shoal._trace.scatter import accumulator, scatter_add
from shoal._trace.ufuncs import where

from ..evaluator import ROUNDING, Evaluator, kind_of, rule
from ..graph import Op
from ..views import View, each
from .shapes import extract, insert, signed

# An iteration of a scatter's loop takes about as long as comparing this many indices in a kernel.
_ITERATION_COST = 64


def _coordinates(op: Op, indices: View, loops: IndexMap, count: int) -> list[Input]:
    """Reads each coordinate of the index vectors, whose other dimensions run along `loops`."""
    dim = op["index_vector_dim"]
    return [indices.along([*loops[:dim], str(n), *loops[dim:]]) for n in range(count)]


def _batches(op: Op, operand_dims: str, indices_dims: str) -> dict[int, int]:
    """Maps each batching dimension of the operand to its place among the index vectors' axes."""
    places = (dim - (dim > op["index_vector_dim"]) for dim in op[indices_dims])
    return dict(zip(op[operand_dims], places, strict=True))


@rule("gather")
def _gather(_: Evaluator, op: Op, operand: View, indices: View) -> Traced:
    x, indexed, sizes = operand.value, op["start_index_map"], op["slice_sizes"]
    loops = [dim for dim in range(len(op.shape)) if dim not in op["offset_dims"]]
    batches = _batches(op, "operand_batching_dims", "start_indices_batching_dims")
    sliced = [dim for dim in range(x.ndim) if dim not in (*op["collapsed_slice_dims"], *batches)]
    moving = dict(zip(sliced, op["offset_dims"], strict=True))
    moving |= {dim: loops[place] for dim, place in batches.items()}

    def read(*starts: Traced) -> Traced:
        position: list[Scalar] = [
            loop_index(moving[n]) if n in moving else 0 for n in range(x.ndim)
        ]
        for dim, start in zip(indexed, map(signed, starts), strict=True):
            # `element` clamps, which is enough for a slice of one.
            if sizes[dim] <= 1:
                position[dim] = start
            elif sizes[dim] < x.shape[dim]:
                position[dim] += np.clip(start, 0, x.shape[dim] - sizes[dim])
        return element(x, position) if x.shape else x

    return kernel(read, op.shape, _coordinates(op, indices, loops, len(indexed)))


class _Scatter:
    """As in XLA, a window that does not lie wholly inside the operand is dropped."""

    def __init__(self, evaluator: Evaluator, op: Op, operands: Sequence[View]) -> None:
        count = len(op.results)
        self.evaluator, self.op, self.shape = evaluator, op, op.shape
        self.inputs, self.indices = operands[:count], operands[count]
        self.updates = operands[count + 1 :]
        self.indexed = op["scattered_dims_to_operand_dims"]
        self.batches = _batches(op, "input_batching_dims", "scatter_indices_batching_dims")
        shape, in_window = self.updates[0].shape, op["update_window_dims"]
        # The dimensions of the updates that count windows, and their sizes.
        self.counting = [dim for dim in range(len(shape)) if dim not in in_window]
        self.counts = [shape[dim] for dim in self.counting]
        absent = (*op["inserted_window_dims"], *self.batches)
        present = (dim for dim in range(len(op.shape)) if dim not in absent)
        # For each dimension of the operand that windows span, that of the updates.
        self.spans = dict(zip(present, in_window, strict=True))
        self.window = [shape[self.spans[n]] if n in self.spans else 1 for n in range(len(op.shape))]

    def _fits(self, starts: Sequence[Scalar]) -> Scalar:
        rooms = (self.shape[dim] - self.window[dim] for dim in self.indexed)
        tests = ((x >= 0) & (x <= room) for x, room in zip(starts, rooms, strict=True))
        return reduce(np.logical_and, tests, np.True_)

    def _combine(
        self, is_hit: Scalar, old: Sequence[Scalar], new: Sequence[Scalar]
    ) -> list[Traced]:
        if old[0].dtype != self.op.dtype:
            combined = [ROUNDING[kind_of(self.op)](old[0], cast(new[0], old[0].dtype))]
        else:
            combined = self.evaluator.call(self.op.regions[0], *old, *new)
        return [where(is_hit, *pair) for pair in zip(combined, old, strict=True)]

    def _totals(self, collisions: int) -> list[Traced]:
        terms = collisions if kind_of(self.op) in ROUNDING else 0
        pairs = zip(self.inputs, self.op.results, strict=True)
        return [cast(x.value, accumulator(result.dtype, terms)) for x, result in pairs]

    def run(self) -> list[Traced]:
        if 0 in self.updates[0].shape or 0 in self.shape:
            return self._totals(0)
        windows = math.prod(self.counts)
        # How many windows could hit one element.
        collisions = windows // math.prod(self.counts[place] for place in self.batches.values())
        is_cheap = (
            collisions == 1 < windows
            or math.prod(self.shape) * collisions <= _ITERATION_COST * windows
        )
        is_simple = all(
            self.window[dim] == (1 if dim in (*self.indexed, *self.batches) else size)
            for dim, size in enumerate(self.shape)
        )
        adds_rows = kind_of(self.op) == "add" and len(self.indexed) == 1 and not self.batches
        if adds_rows and is_simple and not is_cheap and family(self.op.dtype) == "f":
            return [self._by_rows()]
        totals = (self._by_elements if is_cheap and is_simple else self._by_windows)(
            self._totals(collisions)
        )
        return [cast(x, result.dtype) for x, result in zip(totals, self.op.results, strict=True)]

    def _by_elements(self, totals: list[Traced]) -> list[Traced]:
        """One kernel, in which each element looks at the windows that could hit it."""
        loops, searched = {place: dim for dim, place in self.batches.items()}, list[int]()
        for place, size in enumerate(self.counts):
            if place not in loops and size > 1:
                loops[place] = len(self.shape) + len(searched)
                searched.append(size)
        counters = [loops.get(place, "0") for place in range(len(self.counts))]
        indices: dict[int, Scalar] = dict(zip(self.counting, counters, strict=True))
        indices |= {own: "0" if dim in self.indexed else dim for dim, own in self.spans.items()}
        count, results = len(self.indexed), len(totals)

        def body(*x: Scalar) -> list[Traced]:
            pairs = zip(map(signed, x[:count]), self.indexed, strict=True)
            is_hit = reduce(np.logical_and, (at == loop_index(dim) for at, dim in pairs), np.True_)
            return self._combine(is_hit, x[-results:], x[count:-results])

        inputs = _coordinates(self.op, self.indices, counters, count)
        inputs += [x.along([indices[dim] for dim in sorted(indices)]) for x in self.updates]
        if searched:
            return kernels(body, self.shape, inputs, reduce=searched, starts=totals)
        return kernels(body, self.shape, [*inputs, *((x, range(x.ndim)) for x in totals)])

    def _windows(self) -> list[Traced]:
        """Returns the updates, with a first axis that counts the windows."""
        order, shape = [*self.counting, *self.spans.values()], self.updates[0].shape
        places, moved = [order.index(n) for n in range(len(order))], tuple(shape[n] for n in order)
        return [x.moved(places, moved).value.reshape(-1, *self.window) for x in self.updates]

    def _by_rows(self) -> Traced:
        """Adds as an embedding's gradient does, which needs no wide copy of a large operand."""
        (axis,), (rows,), (x,) = self.indexed, self._windows(), self._totals(0)
        places = signed(self.indices.value.ravel())
        fits = self._fits([places]).reshape(-1, *[1] * x.ndim)
        rows = where(fits, cast(rows, x.dtype), -0.0)
        return scatter_add(x, places, rows.swapaxes(0, axis + 1).squeeze(0), axis)

    def _by_windows(self, totals: list[Traced]) -> list[Traced]:
        """A loop that updates one window in place on each iteration."""
        windows, rank, rows = math.prod(self.counts), len(self.shape), self._windows()
        indices, dim = self.indices.value, self.op["index_vector_dim"]

        def update(number: Scalar, totals: list[Traced]) -> list[Traced]:
            counters = [
                number // math.prod(self.counts[n + 1 :]) % size if len(self.counts) > 1 else number
                for n, size in enumerate(self.counts)
            ]
            found = [
                [*counters[:dim], n, *counters[dim:]][: indices.ndim]
                for n in range(len(self.indexed))
            ]
            starts = [signed(element(indices, at) if at else indices) for at in found]
            offsets = dict(zip(self.indexed, starts, strict=True))
            offsets |= {own: counters[place] for own, place in self.batches.items()}
            at = [offsets.get(n, 0) for n in range(rank)]
            old = [extract(x, at, self.window) for x in totals]
            new = [
                extract(x, [number] + [0] * rank, [1, *self.window]).reshape(self.window)
                for x in rows
            ]
            parts = each(
                lambda fits, *x: self._combine(fits, x[: len(old)], x[len(old) :]),
                tuple(self.window),
                *map(View.of, [constant(self._fits(starts)), *old, *new]),
            )
            return [insert(part, x, at) for part, x in zip(parts, totals, strict=True)]

        return update(0, totals) if not self.counts else list(fori_loop(0, windows, update, totals))


@rule("scatter")
def _scatter(evaluator: Evaluator, op: Op, *operands: View) -> list[Traced]:
    return _Scatter(evaluator, op, operands).run()
