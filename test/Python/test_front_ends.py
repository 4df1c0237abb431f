"""What other MLIR front ends emit, called from Python."""

import numpy as np
import pytest
import shoal
from EndToEnd.test_front_ends import EMBEDDING, TABLE


def test_unsigned_arguments_and_results_have_unsigned_dtypes():
    text = """func.func @main(%x: tensor<2xui8>) -> tensor<2xui8> {
      %y = shoal.all_reduce max %x : tensor<2xui8>
      return %y : tensor<2xui8>
    }"""
    program = shoal.compile(text, replicas=2)
    expected = np.uint8([[200, 255], [200, 255]])
    for x in [np.uint8([[200, 1], [3, 255]]), [[200, 1], [3, 255]], program(expected)]:
        np.testing.assert_array_equal(np.asarray(program(x)), expected, strict=True)


def test_a_failed_assert_raises():
    program = shoal.compile(EMBEDDING, replicas=2)
    with pytest.raises(shoal.Error, match="assertion failed on replica 0: id too large"):
        np.asarray(program(TABLE, [[0, 1, 2, 5], [0, 1, 2, 3]]))
    ids = np.array([[0, 1, 2, 4], [0, 1, 2, 3]])
    np.testing.assert_array_equal(np.asarray(program(TABLE, ids))[0], TABLE[ids].sum(0))
