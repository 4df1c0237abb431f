"""Large kernels are cut into parts, which the stand-in for the runtime takes backward."""

import ctypes

import numpy as np
import pytest

from .native import generic, memref
from .test_kernels import numbers

ADD = "%y = arith.addf %x0, %x1 : f32\n linalg.yield %y : f32"


def parts(program):
    return [entry[1] for entry in program.log if entry[0] == "spread"]


def most_parts(native):
    library = ctypes.CDLL(str(native.tools.folder / f"code{native.count}.so"))
    return ctypes.c_int64.in_dll(library, "shoal_most_parts").value


@pytest.mark.parametrize(("size", "is_cut"), [(50_000, False), (1 << 18, True), (300_007, True)])
def test_an_update_in_place_touches_each_element_once(native, size, is_cut):
    x, y = numbers(size), numbers(size, seed=1)
    expected = x + y
    body = generic([("%a0", x, "i"), ("%a1", y, "i")], [("%a0", x, "i")], "i", ADD)
    program = native.run(body, [x, y])
    np.testing.assert_array_equal(x, expected)
    assert bool(parts(program)) == is_cut
    assert most_parts(native) == max(parts(program), default=1)


@pytest.mark.parametrize(
    ("shape", "loops", "kept", "is_cut"),
    [
        ((1009, 301), "iJ", "i", True),
        ((61, 5003), "Ij", "j", True),
        ((1009, 301), "IJ", "", False),
        # The loops claim to be parallel, but their outputs collide.
        ((1009, 301), "ij", "", False),
    ],
)
def test_a_sum_is_cut_only_between_its_results(native, shape, loops, kept, is_cut):
    x = numbers(*shape)
    expected = np.einsum(f"ij->{kept}", x)
    y = np.zeros_like(expected)
    program = native.run(generic([("%a0", x, "i, j")], [("%a1", y, kept)], loops, ADD), [x, y])
    np.testing.assert_array_equal(y, expected)
    assert bool(parts(program)) == is_cut


@pytest.mark.parametrize("shape", [(512, 512), (1003, 517)])
def test_parts_hold_whole_and_partial_tiles(native, shape):
    x = numbers(*shape)
    y = np.zeros(shape[::-1], x.dtype)
    body = f"linalg.transpose ins(%a0 : {memref(x)}) outs(%a1 : {memref(y)}) permutation = [1, 0]"
    assert parts(native.run(body, [x, y]))
    np.testing.assert_array_equal(y, x.T)


def test_a_kernel_that_reads_what_other_iterations_write_stays_whole(native):
    x = numbers(300_001)
    expected = np.append(x[1:], x[-1])
    kind = "memref<300000xf32>"
    body = f"""%c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %to = shoal.view %a0[%c0] : {memref(x)} to {kind}
      %from = shoal.view %a0[%c4] : {memref(x)} to {kind}
      linalg.copy ins(%from : {kind}) outs(%to : {kind})"""
    assert not parts(native.run(body, [x]))
    np.testing.assert_array_equal(x, expected)


def test_parts_get_their_indices_and_the_hosts_scalars(native):
    y = np.zeros(200_003, np.float64)
    scalars = np.array(2 - 3j, np.complex128), np.array(True), np.array(0.5, np.float16)
    loads = "".join(
        f"%s{i} = memref.load %a{i + 1}[] : {memref(each)}\n" for i, each in enumerate(scalars)
    )
    body = """%i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i64
        %f = arith.sitofp %n : i64 to f64
        %im = complex.im %s0 : complex<f64>
        %half = arith.extf %s2 : f16 to f64
        %factor = arith.select %s1, %im, %half : f64
        %product = arith.mulf %f, %factor : f64
        %y = arith.addf %product, %half : f64
        linalg.yield %y : f64"""
    assert parts(native.run(loads + generic([], [("%a0", y, "i")], "i", body), [y, *scalars]))
    np.testing.assert_array_equal(y, np.arange(len(y)) * -3.0 + 0.5)
