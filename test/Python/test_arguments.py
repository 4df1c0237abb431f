"""What a program takes, and how it is laid out on the replicas."""

import ml_dtypes
import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal

from .programs import SUM, cut, identity, split

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture(scope="module")
def total():
    return shoal.compile(SUM, replicas=2)


ODD_ARRAYS = {
    "dense": X,
    "fortran": np.asfortranarray(X),
    "reversed": X[::-1, ::-1],
    "strided": np.arange(24, dtype=np.float32).reshape(4, 6)[::2, 1::2],
    "broadcast": np.broadcast_to(X[1], (2, 3)),
    "read-only": read_only(X.copy()),
    "unaligned": np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
}


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
@pytest.mark.parametrize("x", ODD_ARRAYS.values(), ids=ODD_ARRAYS)
def test_any_strides_give_the_right_result(total, x, wrap):
    assert_array_equal(total(wrap(x)), [x[0] + x[1]] * 2)


def test_the_other_byte_order_gives_the_right_result(total):
    assert_array_equal(total(X.astype(">f4")), [[3, 5, 7]] * 2)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("i1", np.bool_),
        ("i8", np.int8),
        ("index", np.int64),
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("f8E5M2", ml_dtypes.float8_e5m2),
        ("complex<f64>", np.complex128),
    ],
)
def test_each_type_comes_back_as_it_went(element, dtype):
    program = shoal.compile(identity(f"3x{element}"), replicas=2)
    assert_array_equal(np.asarray(program(X.astype(dtype))), X.astype(dtype), strict=True)


def test_unsigned_integers_are_the_same_bits():
    result = shoal.compile(identity("i8"), replicas=2)(np.array([255, 1], np.uint8))
    assert_array_equal(result, [-1, 1])
    assert_array_equal(result.view(np.uint8), [255, 1])


def test_any_nonzero_byte_is_true():
    result = shoal.compile(identity("i1"), replicas=2)(np.array([2, 0], np.uint8).view(bool))
    assert np.asarray(result).view(np.uint8).tolist() == [1, 0]


def test_python_numbers_take_the_type_and_reach_every_replica():
    program = shoal.compile(identity("i8"), replicas=2)
    assert_array_equal(program(200), [-56, -56])
    assert_array_equal(program([-3, 4]), [-3, 4])
    with pytest.raises(ValueError, match=r"argument 'arg0': .*300"):
        program(300)
    with pytest.raises(TypeError, match="argument 'arg0': expected values that int8 holds"):
        program(0.5)


@pytest.mark.parametrize(
    ("piece", "annotation", "whole", "pieces"),
    [
        ("2xi64", "shoal.shared = #shoal.group<all>", [1, 2], [[1, 2]] * 4),
        ("i64", "shoal.shared = #shoal.group<orthogonal 2>", [1, 2], [1, 2, 1, 2]),
        ("2xi64", split(cut(0, 5)), [1, 2, 3, 4, 5], [[1, 2], [3, 4], [5, 0], [0, 0]]),
        (
            "1x2xi64",
            split(cut(0, 2, "orthogonal 2"), cut(1, 3, "consecutive 2")),
            [[1, 2, 3], [4, 5, 6]],
            [[[1, 2]], [[3, 0]], [[4, 5]], [[6, 0]]],
        ),
        ("0xi64", "", [[]] * 4, [[]] * 4),
        ("i64", "shoal.stream", [1, 2, 3, 4], [1, 2, 3, 4]),
    ],
    ids=["shared", "groups", "uneven", "grid", "empty", "stream"],
)
def test_layouts(piece, annotation, whole, pieces):
    result = shoal.compile(identity(piece, annotation), replicas=4)(np.array(whole, np.int64))
    assert [result.piece(replica).tolist() for replica in range(4)] == pieces
    assert np.asarray(result).tolist() == whole


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (X[0], ValueError, r"expected the shape \(2, 3\), but got \(3,\); .*leading axis of 2"),
        (X.astype(np.int32), TypeError, "expected the dtype float32, but got int32"),
        (X.astype(object), TypeError, "but got object"),
        (np.ma.masked_less(X, 1), TypeError, "without a mask"),
        (None, TypeError, "but got NoneType"),
        ([[1], [2, 3]], ValueError, ""),
    ],
)
def test_a_bad_argument_is_named_and_harms_nothing(total, value, error, message):
    with pytest.raises(error, match=f"^argument 'x': .*{message}"):
        total(value)
    assert_array_equal(total(X), [[3, 5, 7]] * 2)


def test_the_arguments_are_counted(total):
    with pytest.raises(TypeError, match=r"expected the arguments \(x\), but got 2"):
        total(X, X)


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, OnlyDlpack, np.ndarray.tolist])
@pytest.mark.parametrize(
    ("element", "given", "dtype"),
    [
        ("f32", [0.1, -np.inf, 3e38], np.float32),
        ("f32", [1, 2**24 + 1, -3], np.float32),
        ("bf16", [0.1, 1e38, np.nan], ml_dtypes.bfloat16),
        ("i32", [-(2**31), 0, 2**31 - 1], np.int32),
        ("complex<f32>", [0.1j, 1, 2], np.complex64),
    ],
)
def test_numpys_default_types_are_narrowed(element, given, dtype, wrap):
    program, wide = shoal.compile(identity(f"3x{element}"), replicas=2), np.array([given] * 2)
    assert np.asarray(program(wrap(wide))).tobytes() == wide.astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("f32", np.array([0, 1e39])),
        ("f32", [0, 1e39]),
        ("f16", np.array([0, 70000])),
        ("f16", 70000),
        ("i32", np.array([0, 2**31])),
        ("i32", np.array([0, 0.5])),
        ("i32", np.array([0, np.nan])),
        ("i8", [np.int64(0), np.int64(300)]),
    ],
)
def test_a_value_that_does_not_fit_is_refused(element, value):
    with pytest.raises(ValueError, match=r"^argument 'arg0': "):
        shoal.compile(identity(element), replicas=2)(value)
