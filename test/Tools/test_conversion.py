"""NumPy's default types serve narrower arguments, unless a value would be lost."""

import numpy as np
import pytest
from element_types import TYPES

from .programs import SHARED, echo
from .test_formats import assert_same

STREAM = ("3xi8", f"shoal.stream, {SHARED}", f"shoal.stream, {SHARED}")


@pytest.mark.parametrize("given", ["<f8", ">f8", "<i8", ">i8"])
def test_whole_numbers_serve_every_type(tools, given):
    data = np.asarray([[0, 1, 7], [-3, 4, 1]], given, order="F")
    arrays = [np.clip(data, 0, 1).astype(given) if name == "i1" else data for name in TYPES]
    program = echo(*(f"3x{name}" for name in TYPES))
    outputs = tools.run(program, arrays, results=len(TYPES)).outputs
    for got, array, dtype in zip(outputs, arrays, TYPES.values(), strict=True):
        assert_same(got, array.astype(dtype))


def test_values_are_rounded_once_as_numpy_does(tools):
    # The first is a tie in f16 only after a detour through f32.
    reals = np.array([[1 + 2**-11 + 2**-40, np.inf, -1e-60], [0.1, -np.inf, 65519]])
    wholes = np.array([[2**63 - 1, -(2**63), 2**60 + 2**36 + 1], [2**24 + 1, 0, 1]])
    pairs = np.array([[0.1 + 0.2j, 1e30j, -0.0], [1, 2, 3]])
    edges = np.array([[-(2**31), 2**31 - 1, 0], [1, 2, 3]])
    cases = [(reals, "f16"), (reals, "f32"), (wholes, "f32"), (pairs, "complex<f32>")]
    cases += [(edges, "i32"), (edges * 2.0**32, "i64")]
    program = echo(*(f"3x{name}" for _, name in cases))
    outputs = tools.run(program, [array for array, _ in cases], results=len(cases)).outputs
    for got, (array, name) in zip(outputs, cases, strict=True):
        assert_same(got, array.astype(TYPES[name]))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("f32", 1e40, "within the range of f32, but element [1, 0] is 1e+40"),
        ("f16", 65520, "within the range of f16, but element [1, 0] is 65520"),
        ("f8E4M3FN", np.inf, "element [1, 0] is inf"),
        ("complex<f32>", 1e39j, "element [1, 0] is 0+1e+39j"),
        ("i32", 2**31, "from -2147483648 to 2147483647 for i32, but element [1, 0] is 2147483648"),
        ("i8", -129, "element [1, 0] is -129"),
        ("i32", 2.5, "a whole number from -2147483648 to 2147483647 for i32, but element [1, 0]"),
        ("i64", 2.0**63, "element [1, 0] is 9.223372036854776e+18"),
        ("index", np.nan, "element [1, 0] is nan"),
        ("i1", 2, "from 0 to 1 for i1"),
        ("f32", 1j, "holds tensor<2x3xcomplex<f64>>"),
    ],
)
def test_a_value_that_does_not_fit_is_named(tools, name, value, message):
    data = np.array([[0, 1, 0], [value, 0, 1]], order="F")
    error = tools.error(echo(f"3x{name}"), [data])
    for part in ["argument 'arg0'", "input0.npy", message]:
        assert part in error


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_stream_is_checked_as_far_as_it_is_used_and_before_the_first_step(tools, order):
    data = np.arange(15).reshape(5, 3).copy(order)
    data[3, 2] = 128
    (got,) = tools.run(echo(STREAM), [data], "--steps", 3).outputs
    assert_same(got, np.int8(data[:3]))
    options = ["--steps", 4, "--checkpoint", "saved", "--checkpoint-every", 1]
    assert "element [3, 2] is 128" in tools.error(echo(STREAM), [data], *options)
    assert not (tools.folder / "saved").exists()


def test_each_replica_converts_its_piece(tools, rng):
    annotations = "shoal.split = [#shoal.cut<dim 1 of 701 over <all>>]"
    data = rng.normal(size=(300, 701))
    assert_same(
        tools.run(echo(("300x351xf32", annotations, annotations)), [data]).outputs[0],
        np.float32(data),
    )
