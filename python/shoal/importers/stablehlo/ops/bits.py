"""Reading an element's bits as another type."""

import numpy as np

from shoal._trace import DType, Scalar, Traced, cast, constant, kernel, loop_index
from shoal._trace.casts import bitcast

from ..evaluator import Evaluator, rule
from ..graph import Op
from ..views import View, each


def bits_of(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


@rule("bitcast_convert")
def _bitcast_convert(_: Evaluator, op: Op, x: View) -> Traced:
    """A last dimension holds the parts of a wider element, with the low bits first."""
    if {x.dtype.kind, op.dtype.kind} & {"b", "c"}:
        raise TypeError(
            f"expected a bitcast of integers or floats, but got {x.dtype} to {op.dtype}"
        )
    source, target, rank = bits_of(x.dtype), bits_of(op.dtype), len(x.shape)
    if source == target:
        return each(lambda x: [bitcast(x, op.dtype)], op.shape, x)[0]
    if source.itemsize > target.itemsize:

        def part(x: Traced) -> Scalar:
            shift = cast(cast(loop_index(rank), np.int64), source) * (8 * target.itemsize)
            return bitcast(cast(bitcast(x, source) >> shift, target), op.dtype)

        return kernel(part, op.shape, [x.along(range(rank))])

    def join(*parts: Traced) -> Scalar:
        wide = (cast(bitcast(x, source), target) for x in parts)
        return bitcast(
            constant(sum(x << 8 * source.itemsize * n for n, x in enumerate(wide))), op.dtype
        )

    return kernel(join, op.shape, [x.along([*range(rank - 1), str(n)]) for n in range(x.shape[-1])])
