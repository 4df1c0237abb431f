"""Runs many expressions in one traced program, and compares each with NumPy's own answer."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import shoal

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FAMILIES = {
    "b": ["bool"],
    "i": ["int8", "int16", "int32", "int64"],
    "u": ["uint8", "uint16", "uint32", "uint64"],
    "f": ["float16", "float32", "float64"],
    "c": ["complex64", "complex128"],
}
DTYPES = [np.dtype(name) for names in FAMILIES.values() for name in names]


class Case(NamedTuple):
    label: object
    function: Callable
    arguments: tuple
    # What computes the expected value, if the function itself cannot.
    reference: Callable | None = None


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def sample(rng, shape, dtype="float32"):
    """Returns values of a size at which sums neither overflow nor cancel."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return np.asarray(
            rng.integers(-9 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 10, shape), dtype
        )
    values = rng.uniform(0.5, 2, shape)
    return np.asarray(
        values + 1j * rng.uniform(0.5, 2, shape) if dtype.kind == "c" else values, dtype
    )


def random_shape(rng, least=0, most=3):
    return tuple(rng.integers(1, 5, rng.integers(least, most + 1)).tolist())


def assert_same(got, expected, label):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), label
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected, err_msg=str(label))
        return
    limits = ml_dtypes.finfo(expected.dtype)
    # A few roundings; half-precision functions round only once.
    tolerance = float(limits.eps) * (2 if expected.dtype.itemsize == 2 else 16)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(
        got.astype(wide), expected.astype(wide), tolerance, float(limits.tiny), err_msg=str(label)
    )


def check(cases):
    assert cases

    @shoal.jit(replicas=1, inputs=shoal.shared(), outputs=shoal.shared())
    def run(arguments):
        return [case.function(*given) for case, given in zip(cases, arguments, strict=True)]

    for case, got in zip(cases, run([case.arguments for case in cases]), strict=True):
        with np.errstate(all="ignore"):
            expected = (case.reference or case.function)(*case.arguments)
        several = isinstance(expected, list | tuple)
        for pair in zip(got, expected, strict=True) if several else [(got, expected)]:
            assert_same(*pair, case.label)


def check_each(functions, *arguments):
    """Checks functions of the same arguments, naming a failure by its line."""
    check([Case(f"line {f.__code__.co_firstlineno}", f, arguments) for f in functions])
