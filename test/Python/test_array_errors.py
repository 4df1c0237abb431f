"""What distributed arrays refuse. Each error names the user's line and says what to do."""

import re

import numpy as np
import pytest
import shoal

A = np.arange(64, dtype=np.float32).reshape(8, 8)


def rows(a=A):
    return shoal.array(a, replicas=2)


def assert_refused(error, message, action):
    line = f"{__file__}:{action.__code__.co_firstlineno}: "
    with pytest.raises(error, match=f"^{re.escape(line)}.*{re.escape(message)}"):
        action()
    assert float(rows().sum()) == 2016


def test_a_tile_count_that_is_not_the_replica_count():
    message = "tile=(4, 4) cuts (8, 8) into 4; use replicas=4, or a tiling such as grid=(2, 1)"
    assert_refused(ValueError, message, lambda: shoal.array(A, replicas=2, tile=(4, 4)))
    assert_refused(ValueError, message, lambda: rows().reshard((4, 4)))
    assert_refused(ValueError, "into 3; use replicas=3", lambda: shoal.array(A, 2, grid=(3, 1)))


@pytest.mark.parametrize("tile", [(4,), (0, 8), (-4, 8), 4])
def test_a_tile_that_does_not_fit_the_axes(tile):
    message = "a positive integer for each axis of (8, 8)"
    assert_refused(ValueError, message, lambda: shoal.array(A, 2, tile))


def test_two_tilings_at_once():
    assert_refused(TypeError, "got tile and grid", lambda: shoal.array(A, 2, (4, 8), grid=(2, 1)))


def test_no_replica_count():
    assert_refused(TypeError, "expected `replicas`", lambda: shoal.array(A))


def test_a_list_in_place_of_an_array():
    message = "but got list; make one with np.asarray"
    assert_refused(TypeError, message, lambda: shoal.array([[1, 2], [3, 4]], 2, (1, 2)))


def test_operands_tiled_differently():
    columns, row = shoal.array(A, 2, (8, 4)), rows(A[:1])
    assert_refused(ValueError, "(4, 8) and (8, 8) in tiles of (8, 4)", lambda: rows() * columns)
    assert_refused(ValueError, "b.reshard(like=a)", lambda: rows() + row)
    grid = shoal.array(A, 4, (4, 4))
    assert_refused(ValueError, "in transposed order", lambda: grid + grid.T)


def test_operands_on_other_replicas():
    assert_refused(ValueError, "replicas=2 and replicas=4", lambda: rows() + shoal.array(A, 4))
    assert_refused(ValueError, "is on other replicas", lambda: shoal.array(rows(), 4))


@pytest.mark.parametrize("plain", [A, A[0], A[:1, :1], A.tolist()], ids=range(4))
def test_a_plain_array_as_an_operand(plain):
    message = "distribute an array with `shoal.array(b, like=a)`"
    assert_refused(TypeError, message, lambda: rows() * plain)
    assert_refused(TypeError, message, lambda: plain * rows())
    assert_refused(TypeError, message, lambda: plain @ rows())
    assert_refused(TypeError, message, lambda: shoal.elementwise(np.add)(rows(), plain))


@pytest.mark.parametrize(
    "function", [np.sort, np.linalg.inv, np.cumsum, np.add.accumulate, np.frexp, np.ravel]
)
def test_an_unsupported_function_does_not_gather(function):
    message = "bring the array to the host with np.asarray"
    assert_refused(TypeError, message, lambda: function(rows()))


def test_an_unsupported_keyword():
    assert_refused(TypeError, "it takes a, axis, dtype, keepdims", lambda: rows().sum(initial=1))
    assert_refused(TypeError, "but got `where`", lambda: np.sin(rows(), where=True))


def test_indexing_and_reshaping():
    assert_refused(TypeError, "np.reshape does not take", lambda: rows().reshape(4, 16))
    assert_refused(TypeError, "cannot be indexed", lambda: rows()[0])


def test_an_out_that_cannot_take_the_result():
    ints = rows(A.astype(np.int32))
    assert_refused(TypeError, "fits int32[8, 8]", lambda: np.add(ints, 0.5, out=ints))
    assert_refused(TypeError, "distributed array", lambda: np.sin(ints, out=A))
    np.testing.assert_array_equal(ints, A)


def test_an_int_that_the_type_cannot_take():
    small = rows(A.astype(np.int8))
    assert_refused(OverflowError, "300 out of bounds", lambda: small + 300)
    assert_refused(OverflowError, "300 out of bounds", lambda: small.clip(300))
    assert_refused(ValueError, "negative integer powers", lambda: small**-1)


def test_shapes_that_do_not_match():
    assert_refused(ValueError, "(8, 8) and (3, 8)", lambda: rows() + rows(A[:3]))
    assert_refused(ValueError, "inner sizes match", lambda: rows() @ rows(A[:3]))
    assert_refused(ValueError, "an axis from -2 to 1", lambda: rows().sum(axis=2))


def test_the_minimum_of_nothing():
    assert_refused(ValueError, "of no elements", lambda: rows(A[:0]).min())


def test_a_branch_in_a_users_function():
    assert_refused(TypeError, "use np.where", lambda: shoal.elementwise(lambda x: x or 1)(rows()))


def test_an_array_that_was_donated_as_state():
    x = rows()
    shoal.jit(lambda tile: tile + 1, inputs=shoal.state())(x)
    assert_refused(shoal.Error, "donated as state", lambda: x + 1)


def test_a_result_that_is_not_in_a_grid():
    result = shoal.jit(np.negative, replicas=2, outputs=shoal.split(0, [[1, 0]]))(A[:2])
    assert_refused(ValueError, "a grid of tiles", lambda: shoal.array(result))


def test_a_traced_function_that_closes_over_an_array():
    x = rows()
    assert_refused(TypeError, "pass it in", lambda: shoal.jit(lambda tile: x + tile)(x))
