"""Kernels whose shapes decide how a GPU's threads share the work."""

import numpy as np
import pytest

from .checked_program import BF16, CheckedProgram, element_of, typed

pytestmark = pytest.mark.usefixtures("each_device")


def whole(shape, dtype=np.float32, limit=9):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(-limit, limit, shape).astype(dtype)


def reduce(program, name, function, x, dims, start):
    """Starts from values that are no identity, so each must be taken in just once."""
    expected = function(start, function.reduce(x, tuple(dims), x.dtype))
    x, start = program.input(x), program.input(start)
    program.named(f"reduce {{arith.{name}}}", expected, x, tail=f"dimensions = {dims}", out=start)


def generic(program, expected, inputs, start, maps, kinds, body):
    """`maps` holds the subscripts of each operand, in terms of i, j and k."""
    loops = ", ".join("ijk"[: len(kinds)])
    maps = ", ".join(f"affine_map<({loops}) -> ({subscripts})>" for subscripts in maps)
    kinds = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in kinds)
    operands = [program.input(array) for array in [*inputs, start]]
    names = [*"xy"[: len(inputs)], "out"]
    arguments = ", ".join(
        f"%{name}: {element_of(operand.array.dtype)}"
        for name, operand in zip(names, operands, strict=True)
    )
    program.expect(
        expected,
        f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({typed(*operands[:-1])}) outs({typed(operands[-1])}) {{
          ^bb0({arguments}):
            {body}
            linalg.yield %new : $E
        }} -> $T""",
    )


@pytest.mark.parametrize("options", [[], ["--deterministic"]])
def test_sums_of_rows_columns_and_all(tools, options):
    program = CheckedProgram()
    rows = [(70, 3), (9, 37), (5, 64), (3, 1030), (2, 9001)]
    columns = [(37, 70), (600, 3), (700, 136), (9000, 2), (300, 33)]
    cases = [*((shape, [1]) for shape in rows), *((shape, [0]) for shape in columns)]
    cases += [((70001,), [0]), ((7, 5, 12), [0, 2]), ((3, 200, 8), [1])]
    for shape, dims in cases:
        start = whole(np.delete(shape, dims))
        reduce(program, "addf", np.add, whole(shape), dims, start)
    program.check(tools, *options)


@pytest.mark.parametrize("dims", [[0], [1]])
def test_every_associative_op(tools, dims):
    program = CheckedProgram()
    shape = (300, 4) if dims == [0] else (4, 300)
    odd = whole(shape, np.int64, 2**40) | 1
    for name, function, x in [
        ("addi", np.add, odd),
        ("muli", np.multiply, odd.astype(np.int32)),
        ("andi", np.bitwise_and, odd != odd.flat[5]),
        ("ori", np.bitwise_or, odd == odd.flat[5]),
        ("xori", np.bitwise_xor, odd.astype(np.int8)),
        ("maxsi", np.maximum, -abs(odd >> 27).astype(np.int16)),
        ("minsi", np.minimum, abs(odd)),
        ("mulf", np.multiply, np.where(odd % 5, -1.0, 2.0)),
        ("maximumf", np.maximum, -abs(odd).astype(BF16)),
        ("minimumf", np.minimum, np.where(odd == odd.flat[5], np.nan, abs(odd))),
        ("maxnumf", np.fmax, np.where(odd % 3, np.nan, -abs(odd)).astype(np.float32)),
        ("minnumf", np.fmin, abs(odd >> 30).astype(np.float16)),
        ("addf", np.add, np.full(shape, -0.0)),
    ]:
        with np.errstate(invalid="ignore"):
            reduce(program, name, function, x, dims, x.reshape(-1)[8:12])
    program.check(tools)


def test_reduction_that_also_stores_its_terms(tools):
    program = CheckedProgram()
    for shape in (3, 70), (1, 40002):
        x = program.input(whole(shape))
        squares = program.expect(x.array**2, f"arith.mulf {x}, {x} : $T")
        program.named("reduce {arith.addf}", squares.array.sum(1), squares, tail="dimensions = [1]")
    program.check(tools)


def test_reduction_that_is_not_associative_keeps_its_order(tools):
    x = whole((3, 203), np.int32)
    expected = np.ones(3, np.int32)
    for column in x.T:
        expected = column - expected
    program = CheckedProgram()
    body = "%new = arith.subi %x, %out : i32"
    generic(program, expected, [x], np.ones(3, np.int32), ["i, j", "i"], "pr", body)
    program.check(tools)


def test_outputs_that_collide(tools):
    x = whole((40, 36, 8), np.int32)
    i, j, k = np.indices(x.shape)
    program = CheckedProgram()
    for subscripts, indices in [
        ("i + j, k", (i + j, k)),
        ("i, j * 4 + k", (i, j * 4 + k)),
        ("i, j floordiv 3, k", (i, j // 3, k)),
        ("k", (k,)),
    ]:
        start = np.ones([index.max() + 1 for index in indices], np.int32)
        expected = start.copy()
        np.add.at(expected, indices, x)
        body = "%new = arith.addi %x, %out : i32"
        generic(program, expected, [x], start, ["i, j, k", subscripts], "ppp", body)
    program.check(tools)


@pytest.mark.parametrize("dtype", [np.int8, BF16, np.float32, np.float64, np.complex64])
def test_tails_transposes_and_unaligned_slices(tools, dtype):
    program = CheckedProgram()
    for shape in (33, 70), (40, 48), (112, 35):
        x = program.input(whole(shape, dtype))
        program.named("transpose", x.array.T, x, tail="permutation = [1, 0]")
    x = program.input(whole(1100, dtype))
    for first, size in (0, 1031), (1, 64), (2, 7), (16, 3):
        text = f"tensor.extract_slice {x}[{first}] [{size}] [1] : {x.type} to $T"
        part = program.let(x.array[first : first + size], text)
        program.named("add", part.array + part.array, part, part)
    offset = program.index(3)
    program.expect(x.array[3:67], f"tensor.extract_slice {x}[{offset}] [64] [1] : {x.type} to $T")
    program.check(tools)


def test_product_that_blas_cannot_take(tools):
    program = CheckedProgram()
    a, b = program.input(whole((24, 40))), program.input(whole((20, 16)))
    text = f"tensor.extract_slice {a}[0, 0] [12, 20] [2, 2] : {a.type} to $T"
    sparse = program.let(a.array[::2, ::2], text)
    program.named("matmul", sparse.array @ b.array, sparse, b)
    program.check(tools)


def test_plain_arithmetic_has_ieee_bits(tools):
    rng = np.random.default_rng(0)
    program = CheckedProgram()
    for dtype in np.float16, np.float32, np.float64:
        tiny = np.finfo(dtype).smallest_normal
        scales = np.repeat([1, tiny, 100], 100).astype(dtype)
        x, y = (program.input(rng.uniform(0.1, 2, 300).astype(dtype) * s) for s in (scales, 1))
        product = program.let(x.array * y.array, f"arith.mulf {x}, {y} : $T")
        program.expect(product.array - x.array, f"arith.subf {product}, {x} : $T")
        program.expect(x.array / y.array, f"arith.divf {x}, {y} : $T")
        program.expect(np.fmod(x.array, y.array), f"arith.remf {x}, {y} : $T")
        for name, function in ("sqrt", np.sqrt), ("floor", np.floor), ("roundeven", np.rint):
            program.expect(function(x.array), f"math.{name} {x} : $T")
    program.check(tools)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_library_functions(tools, dtype, tolerance):
    program = CheckedProgram()
    x = program.input(np.linspace(0.01, 0.99, 3, dtype=dtype))
    names = "acos asin asinh atan atanh cbrt cos cosh exp exp2 expm1 log log2 log10 log1p sin sinh"
    for name in [*names.split(), "tan", "tanh"]:
        function = getattr(np, "arc" + name[1:] if name[0] == "a" else name)
        program.expect(function(x.array), f"math.{name} {x} : $T", tolerance)
    program.expect(x.array**x.array, f"math.powf {x}, {x} : $T", tolerance)
    program.expect(np.arctan2(x.array, x.array), f"math.atan2 {x}, {x} : $T", tolerance)
    program.check(tools)
