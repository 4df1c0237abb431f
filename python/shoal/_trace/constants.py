"""NumPy arrays and Python numbers as traced values."""

from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from .dtypes import BOOL, DType, element_type, family, supported
from .generic import generic, loop_index
from .in_place import read
from .scope import Captured, current
from .trees import flatten
from .value import Operand, Traced, emit, emit_scalar, empty, host_array

# A larger array is passed to the program instead of being written into it.
MAX_INLINE_BYTES = 1024


def scalar_constant(value: object, dtype: DType) -> Traced:
    with np.errstate(over="ignore"):
        number = np.asarray(value, dtype)
    spelled = element_type(dtype)
    if dtype.kind == "c":
        parts = [scalar_constant(part, part.dtype).ref for part in (number.real, number.imag)]
        return emit_scalar(f"complex.create {', '.join(parts)} : {spelled}", dtype)
    if dtype == BOOL:
        return emit_scalar(f"arith.constant {'true' if number else 'false'}", dtype)
    if family(dtype) == "f":
        # Only the bits spell every float exactly.
        literal = hex(int(number.view(f"u{dtype.itemsize}")))
    else:
        literal = str(number.view(f"i{dtype.itemsize}"))
    return emit_scalar(f"arith.constant {literal} : {spelled}", dtype)


def _bits(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Returns a view whose elements are equal only where their bits are."""
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")


def _is_uniform(array: npt.NDArray[Any]) -> bool:
    bits = _bits(array)
    first = bits.flat[0]
    return bool((bits.flat[:64] == first).all() and (bits == first).all())


def may_change(array: npt.NDArray[Any]) -> bool:
    """A read-only view still changes with the array that it is a view of."""
    return any(isinstance(x, np.ndarray) and x.flags.writeable for x in (array, array.base))


def _capture(source: object, array: npt.NDArray[Any]) -> Traced:
    """Returns the hidden argument for an array, which is a new one if it changed meanwhile."""
    trace = current().trace
    versions = trace.captured.setdefault(id(source), [])
    last = versions[-1].snapshot if versions else None
    if last is None or not (last is array or np.array_equal(_bits(last), _bits(array))):
        snapshot = array.copy() if may_change(array) else array
        versions.append(Captured(trace.new_name(), source, snapshot))
    return Traced(versions[-1].name, array.shape, array.dtype, scope=trace.body)


def _is_progression(array: npt.NDArray[Any]) -> bool:
    if array.dtype.kind not in "iu" or array.size not in array.shape or current().is_kernel:
        return False
    steps = np.diff(array.ravel())
    return bool((steps == steps[0]).all())


def _progression(array: npt.NDArray[Any]) -> Traced:
    """Computes integers such as those of `np.arange`, so that the compiler can read a mask."""
    first, step = array.flat[0], np.diff(array.flat[:2])[0]
    axis = array.shape.index(array.size)
    return generic(lambda: [loop_index(axis).astype(array.dtype) * step + first], array.shape)[0]


def _array_constant(source: object) -> Traced:
    array = host_array(source)
    dtype = supported(array.dtype)
    array = array.astype(dtype, copy=False)
    if not array.ndim:
        return scalar_constant(array, dtype)
    if not array.size:
        return empty(array.shape, dtype)
    if _is_uniform(array):
        return emit(
            f"tensor.splat {scalar_constant(array.flat[0], dtype).ref} :", array.shape, dtype
        )
    if array.nbytes <= MAX_INLINE_BYTES:
        return inline_constant(array)
    return _progression(array) if _is_progression(array) else _capture(source, array)


def inline_constant(array: npt.NDArray[Any]) -> Traced:
    """Writes an array into the program, however large it is."""
    literal = str(array.tolist()).lower() if array.dtype == BOOL else f'"0x{array.tobytes().hex()}"'
    return emit(f"arith.constant dense<{literal}> :", array.shape, array.dtype)


def constant(x: Operand) -> Traced:
    """Returns an array or a number as a traced value, which a traced index can index."""
    if isinstance(x, Traced):
        read(x)
        return x
    if isinstance(x, list | tuple) and any(isinstance(leaf, Traced) for leaf in flatten(x)[0]):
        rows: Any = [constant(row) for row in x]
        return constant(np.stack(rows))
    return replace(_array_constant(x), weak=type(x) in (int, float, complex))


def as_tensor(x: Operand) -> Traced:
    """Returns `x` as an MLIR tensor."""
    value = constant(x)
    if not value.is_scalar:
        return value
    return replace(emit(f"tensor.splat {value.ref} :", (), value.dtype), weak=value.weak)


def as_scalar(x: Operand) -> Traced:
    """Returns `x`, which has no dimensions, as an MLIR scalar."""
    value = constant(x)
    if value.shape:
        raise TypeError(f"expected a scalar, but got {value}")
    if value.is_scalar:
        return value
    scalar = emit_scalar(f"tensor.extract {value.ref}[] : {value.type}", value.dtype)
    return replace(scalar, weak=value.weak)
