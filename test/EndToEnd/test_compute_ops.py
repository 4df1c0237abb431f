"""The ops of linalg, tensor and scf compute what NumPy does."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from .checked_program import BF16, CheckedProgram, typed

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.fixture
def program():
    return CheckedProgram()


@pytest.fixture
def whole(program):
    """Makes an input of small whole numbers, whose sums are exact in any order."""
    rng = np.random.default_rng(0)
    return lambda *shape, dtype=np.float32: program.input(rng.integers(-4, 5, shape).astype(dtype))


def test_contractions(tools, program, whole):
    for dtype in np.float32, np.float64, np.int32, np.complex64:
        a, b = whole(5, 7, dtype=dtype), whole(7, 3, dtype=dtype)
        program.named("matmul", a.array @ b.array, a, b)
    a, b, c, v = whole(5, 7), whole(7, 3), whole(5, 3), whole(7)
    program.named("matmul", c.array + a.array @ b.array, a, b, out=c)
    program.named("matvec", a.array @ v.array, a, v)
    program.named("vecmat", v.array @ b.array, v, b)
    program.named("dot", v.array @ v.array, v, v)
    half = whole(5, 7, dtype=BF16)
    program.named("matmul", half.array.astype(np.float32) @ b.array, half, b)
    x, y = whole(2, 5, 7), whole(2, 7, 3)
    program.named("batch_matmul", x.array @ y.array, x, y)
    program.named("batch_reduce_matmul", (x.array @ y.array).sum(0), x, y)
    maps = [f"affine_map<(b, i, j, k) -> ({used})>" for used in ["b, i, k", "k, j", "j, b, i"]]
    contract = f"contract indexing_maps = [{', '.join(maps)}]"
    program.named(contract, np.einsum("bik,kj->jbi", x.array, b.array), x, b)
    x, y = whole(2, 3, 4, 2), whole(2, 3, 5, 2)
    program.named("mmt4d", np.einsum("MKmk,NKnk->MNmn", x.array, y.array), x, y)
    program.check(tools)


def test_convolution_and_pooling(tools, program, whole):
    image, filters = whole(2, 7, 7, 3), whole(3, 3, 3, 4)
    windows = sliding_window_view(image.array, (3, 3), axis=(1, 2))[:, ::2, ::2]
    strides = "{strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"
    convolved = np.einsum("nhwcij,ijcf->nhwf", windows, filters.array)
    program.named(f"conv_2d_nhwc_hwcf {strides}", convolved, image, filters)
    window = program.empty(np.zeros((3, 3), np.float32))
    program.named(f"pooling_nhwc_sum {strides}", windows.sum((4, 5)), image, window)
    program.named(f"pooling_nhwc_max {strides}", windows.max((4, 5), initial=0), image, window)
    program.check(tools)


def test_winograd_convolution(tools, program, whole):
    image, filters = whole(1, 6, 6, 2), whole(3, 3, 3, 2)

    def transform(name, shape, source):
        like = np.zeros(shape, np.float32)
        operands = f"ins({typed(source)}) outs({program.empty(like)} : $T)"
        return program.let(like, f"linalg.winograd_{name}_transform fmr(F_2_3) {operands} -> $T")

    weights = transform("filter", (4, 4, 2, 3), filters)
    tiles = transform("input", (4, 4, 2, 2, 1, 2), image)
    like = np.zeros((4, 4, 2, 2, 1, 3), np.float32)
    uses = ["a, b, h, w, n, c", "a, b, c, f", "a, b, h, w, n, f"]
    maps = ", ".join(f"affine_map<(a, b, h, w, n, f, c) -> ({used})>" for used in uses)
    operands = f"ins({typed(tiles, weights)}) outs({program.empty(like)} : $T)"
    products = program.let(like, f"linalg.contract indexing_maps = [{maps}] {operands} -> $T")
    windows = sliding_window_view(image.array, (3, 3), axis=(1, 2))
    convolved = np.einsum("nhwcij,fijc->nhwf", windows, filters.array)
    program.named("winograd_output_transform fmr(F_2_3)", convolved, products, tolerance=1e-5)
    program.check(tools)


def test_pack_and_unpack(tools, program, whole):
    x = whole(5, 6)
    tiles = np.pad(x.array, [(0, 1), (0, 2)], constant_values=9).reshape(3, 2, 2, 4)
    layout = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4]"
    program.lines.append("%nine = arith.constant 9.0 : f32")
    packed = program.expect(
        tiles := tiles.transpose(2, 0, 1, 3),
        f"linalg.pack {x} padding_value(%nine : f32) {layout} into {program.empty(tiles)}"
        f" : {x.type} -> $T",
    )
    again = program.input(packed.array)
    program.expect(x.array, f"linalg.unpack {again} {layout} into {x} : {again.type} -> $T")
    z = whole(4, 3, dtype=np.complex64)
    program.expect(
        tiles := z.array.reshape(2, 2, 3).transpose(0, 2, 1),
        f"linalg.pack {z} inner_dims_pos = [0] inner_tiles = [2] into {program.empty(tiles)}"
        f" : {z.type} -> $T",
    )
    program.check(tools)


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, np.complex64, ml_dtypes.float8_e4m3fn])
def test_moving_data(tools, program, whole, dtype):
    x, y, i = whole(3, 4, dtype=dtype), whole(3, 2, dtype=dtype), program.index(1)
    program.lines.append(f"%a = tensor.extract {x}[{i}, {i}] : {x.type}")
    program.lines.append(f"%b = tensor.extract {y}[{i}, {i}] : {y.type}")
    a, b = x.array[1, 1], y.array[1, 1]
    program.expect(np.full((2, 3), a), "tensor.splat %a : $T")
    program.expect(np.array([[a, b], [b, a]]), "tensor.from_elements %a, %b, %b, %a : $T")
    program.expect(
        np.pad(x.array, [(1, 0), (2, 3)], constant_values=b),
        f"""tensor.pad {x} low[1, 2] high[0, 3] {{
          ^bb0(%i: index, %j: index): tensor.yield %b : $E
        }} : {x.type} to $T""",
    )
    joined = np.concatenate([x.array, y.array, x.array], 1)
    program.expect(
        joined, f"tensor.concat dim(1) {x}, {y}, {x} : ({x.type}, {y.type}, {x.type}) -> $T"
    )
    shape = program.input(np.int32([2, 3, 2]))
    reshape = f"tensor.reshape {x}({shape}) : ({x.type}, {shape.type}) -> $T"
    program.expect(x.array.reshape(2, 3, 2), reshape)
    program.named("transpose", x.array.T, x, tail="permutation = [1, 0]")
    program.named("broadcast", np.stack([y.array] * 5, 1), y, tail="dimensions = [1]")

    picks = np.int32([[3, 0], [1, 2]])
    columns = program.input(picks[..., np.newaxis])
    gather = f"tensor.gather {x}[{columns}] gather_dims([1]) : ({x.type}, {columns.type}) -> $T"
    program.expect(x.array.T[picks], gather)
    program.expect(x.array.T[picks][..., np.newaxis], gather)
    new = whole(2, 2, 3, dtype=dtype)
    scattered = x.array.copy()
    scattered.T[picks] = new.array
    scatter = f"tensor.scatter {new} into {x}[{columns}] scatter_dims([1]) unique"
    program.expect(scattered, f"{scatter} : ({new.type}, $T, {columns.type}) -> $T")
    program.check(tools)


def test_indices_shapes_and_bits(tools, program, whole):
    x, y, i = whole(3, 4), whole(3, 4), program.index(1)
    program.expect(x.array.view(np.int32), f"tensor.bitcast {x} : {x.type} to $T")
    program.lines.append(f"%size = tensor.dim {x}, {i} : {x.type}")
    program.lines.append(f"%rank = tensor.rank {x} : {x.type}")
    program.lines.append("%larger = arith.cmpi sgt, %size, %rank : index")
    program.expect(x.array, f"arith.select %larger, {x}, {y} : $T")
    program.expect(
        np.arange(12).reshape(3, 4),
        """tensor.generate {
        ^bb0(%i: index, %j: index):
          %n = affine.apply affine_map<(i, j)[size] -> (i * size + j)>(%i, %j)[%size]
          %e = arith.index_cast %n : index to i64
          tensor.yield %e : i64
        } : $T""",
    )
    program.check(tools)


def test_parallel_loops_and_nested_kernels(tools, program, whole):
    x = whole(4, 6)
    program.expect(
        x.array * x.array,
        f"""scf.forall (%i, %j) = (0, 0) to (4, 6) step (2, 3) shared_outs(%out = {x}) -> $T {{
          %tile = tensor.extract_slice %out[%i, %j] [2, 3] [1, 1] : $T to tensor<2x3xf32>
          %square = scf.execute_region -> tensor<2x3xf32> {{
            %product = arith.mulf %tile, %tile : tensor<2x3xf32>
            scf.yield %product : tensor<2x3xf32>
          }}
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %square into %out[%i, %j] [2, 3] [1, 1]
                : tensor<2x3xf32> into $T
          }}
        }}""",
    )
    zero, one, four = (program.index(number) for number in (0, 1, 4))
    start = whole(6)
    program.expect(
        start.array + x.array.sum(0),
        f"""scf.parallel (%i) = ({zero}) to ({four}) step ({one}) init({start}) -> $T {{
          %row = tensor.extract_slice {x}[%i, 0] [1, 6] [1, 1] : {x.type} to $T
          scf.reduce(%row : $T) {{
          ^bb0(%a: $T, %b: $T):
            %sum = arith.addf %a, %b : $T
            scf.reduce.return %sum : $T
          }}
        }}""",
    )
    sums = x.array.sum(1)
    program.expect(
        sums,
        f"""linalg.map outs({program.empty(sums)} : $T) (%unused: f32) {{
          %i = linalg.index 0 : index
          %row = tensor.extract_slice {x}[%i, 0] [1, 6] [1, 1] : {x.type} to tensor<6xf32>
          %zero = arith.constant dense<0.0> : tensor<f32>
          %sum = linalg.reduce {{arith.addf}} ins(%row : tensor<6xf32>) outs(%zero : tensor<f32>)
              dimensions = [0]
          %e = tensor.extract %sum[] : tensor<f32>
          linalg.yield %e : f32
        }}""",
    )
    program.check(tools)
