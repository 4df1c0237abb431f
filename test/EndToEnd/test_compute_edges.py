"""What upstream MLIR leaves undefined has the result that docs/reference/compute.md gives."""

import math

import numpy as np
import pytest

from .checked_program import BF16, CheckedProgram

pytestmark = pytest.mark.usefixtures("each_device")


def wrap(numbers, dtype):
    """Python's exact integers, wrapped to `dtype`."""
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


DIVISIONS = {
    "divsi": truncated,
    "ceildivsi": lambda a, b: -(-a // b),
    "floordivsi": lambda a, b: a // b,
    "remsi": lambda a, b: a - truncated(a, b) * b,
    "divui": truncated,
    "ceildivui": lambda a, b: -(-a // b),
    "remui": lambda a, b: a % b,
}


def divide(name, left, right):
    if name.endswith("ui"):
        left, right = (x.view(f"u{x.itemsize}") for x in (left, right))
    return [
        DIVISIONS[name](a, b) if b else a if name.startswith("rem") else -1
        for a, b in zip(left.tolist(), right.tolist(), strict=True)
    ]


def test_division_by_zero_and_overflow(tools):
    program = CheckedProgram()
    for dtype in np.int8, np.int32, np.int64:
        edges = np.array([np.iinfo(dtype).min, -7, -1, 0, 1, 2, np.iinfo(dtype).max], dtype)
        a, b = (program.input(grid.ravel()) for grid in np.meshgrid(edges, edges))
        for name in DIVISIONS:
            expected = wrap(divide(name, a.array, b.array), dtype)
            program.expect(expected, f"arith.{name} {a}, {b} : $T")
        program.named("div", wrap(divide("divsi", a.array, b.array), dtype), a, b)
    a, b = program.input([False, True, False, True]), program.input([False, False, True, True])
    program.expect([True, True, False, True], f"arith.divsi {a}, {b} : $T")
    program.expect([False, True, False, False], f"arith.remsi {a}, {b} : $T")
    program.check(tools)


def test_oversized_shifts_and_negative_powers(tools):
    program = CheckedProgram()
    values, amounts = np.meshgrid(np.int32([-5, 0, 5]), np.int32([-1, 0, 3, 31, 32, 33, 1000]))
    a, b = program.input(values), program.input(amounts)
    fits, safe = (amounts >= 0) & (amounts < 32), amounts % 32
    logical = (values.view(np.uint32) >> safe.view(np.uint32)).view(np.int32)
    program.expect(np.where(fits, values << safe, 0), f"arith.shli {a}, {b} : $T")
    program.expect(np.where(fits, logical, 0), f"arith.shrui {a}, {b} : $T")
    program.expect(values >> np.where(fits, safe, 31), f"arith.shrsi {a}, {b} : $T")
    a, b = program.input(np.int32([0, 0, 2, -1, 3])), program.input(np.int32([-1, 0, -1, -3, 4]))
    program.expect(np.int32([0, 1, 0, -1, 81]), f"math.ipowi {a}, {b} : $T")
    program.check(tools)


def test_float_to_integer_saturates(tools):
    def saturate(x, limits):
        return 0 if math.isnan(x) else int(min(max(x, limits.min), limits.max))

    program = CheckedProgram()
    sizes = [0, 0.9, 1.5, 127.5, 128, 129, 255.5, 256, 6e4, 2**31, 2**32, 2**63, 2**64, math.inf]
    for source in np.float16, BF16, np.float32, np.float64:
        with np.errstate(over="ignore"):
            x = program.input(
                np.array([*sizes, *np.negative(sizes), math.nan], float).astype(source)
            )
        for width in 1, 4, 8:
            for name, kind in ("fptosi", "i"), ("fptoui", "u"):
                limits = np.iinfo(f"{kind}{width}")
                expected = [saturate(real, limits) for real in x.array.astype(float).tolist()]
                program.expect(wrap(expected, f"i{width}"), f"arith.{name} {x} : {x.type} to $T")
    program.check(tools)


@pytest.mark.parametrize("index", [-(2**63), -1, 2, 5, 2**63 - 1])
def test_indices_and_offsets_are_clamped(tools, index):
    program = CheckedProgram()
    data = np.arange(10, 18, dtype=np.float32)
    x, part, i = program.input(data), program.input(np.float32([1, 2, 3])), program.index(index)
    at, start = min(max(index, 0), 7), min(max(index, 0), 3)
    window = slice(start, start + 5, 2)

    program.lines.append(f"%read = tensor.extract {x}[{i}] : {x.type}")
    program.lines.append("%minus = arith.negf %read : f32")
    negated = np.where(np.arange(8) == at, -data, data)
    program.expect(negated, f"tensor.insert %minus into {x}[{i}] : $T")
    program.expect(data[window], f"tensor.extract_slice {x}[{i}] [3] [2] : {x.type} to $T")
    updated = data.copy()
    updated[window] = part.array
    place = f"[{i}] [3] [2] : {part.type} into $T"
    program.expect(updated, f"tensor.insert_slice {part} into {x}{place}")
    program.expect(
        updated,
        f"""scf.forall (%j) in (1) shared_outs(%out = {x}) -> $T {{
          scf.forall.in_parallel {{ tensor.parallel_insert_slice {part} into %out{place} }}
        }}""",
    )

    rows, one = program.input(np.int64([[index]])), program.input(np.float32([-data[at]]))
    gather = f"tensor.gather {x}[{rows}] gather_dims([0]) : ({x.type}, {rows.type}) -> $T"
    program.expect(data[[at]], gather)
    scatter = f"tensor.scatter {one} into {x}[{rows}] scatter_dims([0]) unique"
    program.expect(negated, f"{scatter} : ({one.type}, $T, {rows.type}) -> $T")
    program.check(tools)


def test_empty_tensors_read_as_zeros(tools):
    program = CheckedProgram()
    ones = program.input(np.ones((2, 3), np.float32))
    none = program.input(np.ones((2, 0), np.float32))
    i = program.index(1)
    program.expect(np.zeros(5, np.complex64), "tensor.empty() : $T")
    program.named("reduce {arith.addf}", np.float32([3, 3]), ones, tail="dimensions = [1]")
    program.named("reduce {arith.addf}", np.float32([0, 0]), none, tail="dimensions = [1]")
    padded = np.pad(ones.array, [(0, 0), (1, 1)])
    program.expect(
        padded,
        f"tensor.insert_slice {ones} into {program.empty(padded)}[0, 1] [2, 3] [1, 1]"
        f" : {ones.type} into $T",
    )
    program.lines.append(f"%read = tensor.extract {none}[{i}, {i}] : {none.type}")
    program.expect(np.float32(0), "tensor.from_elements %read : $T")
    program.expect(none.array, f"math.exp {none} : $T")
    program.named("matmul", ones.array, none, program.input(np.ones((0, 3), np.float32)), out=ones)
    program.check(tools)


@pytest.mark.parametrize("options", [[], ["--deterministic"]], ids=["default", "deterministic"])
def test_half_precision_accumulates_in_f32(tools, options):
    program = CheckedProgram()
    for half in BF16, np.float16:
        ones, row = program.input(np.ones((3, 4096), half)), program.input(np.ones(4096, half))
        columns = program.input(np.ones((4096, 2), half))
        program.named("reduce {arith.addf}", np.full(3, 4096, half), ones, tail="dimensions = [1]")
        program.named("matmul", np.full((3, 2), 4096, half), ones, columns)
        program.named("dot", np.array(4096, half), row, row)
        program.named("softmax dimension(0)", np.full(4096, 2**-12, half), row)
    program.check(tools, *options)


def test_deterministic_sum_of_one_block_is_the_left_fold(tools):
    program = CheckedProgram()
    rng = np.random.default_rng(0)
    x = program.input(rng.normal(size=(4, 128)).astype(np.float32))
    w = program.input(rng.normal(size=128).astype(np.float32))
    wide = program.let(
        np.broadcast_to(w.array, (4, 128)),
        f"linalg.broadcast ins({w} : {w.type}) outs({x} : $T) dimensions = [0]",
    )
    terms = program.let(x.array * w.array, f"arith.mulf {x}, {wide} : $T")
    folded = np.cumsum(terms.array, axis=1)[:, -1]
    program.named("reduce {arith.addf}", folded, terms, tail="dimensions = [1]")
    program.check(tools, "--deterministic")
