"""Long f32 sums in linalg, against f64. One running f32 total would fail each of them."""

import math

import numpy as np
import pytest

from .checked_program import BF16, CheckedProgram, element_of, typed

pytestmark = pytest.mark.usefixtures("each_device")

TOLERANCE = 1e-5
TERMS = 5003
TENTH = np.float32(0.1)
ADD = "%y = arith.addf %x1, %x0 : f32\n linalg.yield %y : f32"
MODES = pytest.mark.parametrize("options", [[], ["--deterministic"]], ids=["free", "ordered"])


def generic(program, loops, inputs, outputs, body):
    """Returns the text of a kernel. Capital `loops` reduce; an operand is (array, subscripts)."""
    values = [program.input(array) for array, _ in inputs + outputs]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({s})>" for _, s in inputs + outputs)
    kinds = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    elements = ", ".join(f"%x{n}: {element_of(x.array.dtype)}" for n, x in enumerate(values))
    ins, outs = values[: len(inputs)], values[len(inputs) :]
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({typed(*ins)}) outs({typed(*outs)}) {{
        ^bb0({elements}):
          {body}
        }} -> ({", ".join(x.type for x in outs)})"""


def expect_kernel(program, loops, inputs, expected, body, tolerance=TOLERANCE):
    """Each of `expected` is an output that starts from zeros."""
    outputs = [(np.zeros_like(array), subscripts) for array, subscripts in expected]
    name = f"%k{len(program.lines)}"
    program.lines.append(
        f"{name}:{len(outputs)} = {generic(program, loops, inputs, outputs, body)}"
    )
    for n, (array, _) in enumerate(expected):
        program.expect(array, f"tensor.cast {name}#{n} : $T to $T // {loops} {body!r}", tolerance)


def tenths(*shape, dtype=np.float32):
    """The roundings of equal terms do not cancel."""
    return np.full(shape, TENTH).astype(dtype)


def exact(x, axis=None):
    return np.asarray(x.sum(axis, np.result_type(x, np.float64))).astype(x.dtype)


def subscripts(loops, keep=lambda loop: True):
    return ", ".join(filter(keep, loops))


LAYOUTS = {
    "I": (TERMS,),
    "iJ": (3, TERMS),
    "Ij": (TERMS, 4),
    "iJk": (2, TERMS, 3),
    "IjK": (1003, 2, 5),
    "KjI": (31, 2, 201),
    "IjKl": (71, 2, 73, 2),
}


@MODES
def test_every_choice_of_axes(tools, options):
    program = CheckedProgram()
    for loops, shape in LAYOUTS.items():
        axes = tuple(n for n, loop in enumerate(loops) if loop.isupper())
        kept = [1 if n in axes else size for n, size in enumerate(shape)]
        x = tenths(*shape) * np.arange(1, math.prod(kept) + 1, dtype=np.float32).reshape(kept)
        expected = [(exact(x, axes), subscripts(loops, str.islower))]
        expect_kernel(program, loops, [(x, subscripts(loops))], expected, ADD)
    program.check(tools, *options)


def in_blocks(terms, start):
    """The order that docs/reference/compute.md promises, along the first axis."""
    total = start.astype(np.float64)
    for first in range(0, len(terms), 128):
        total += np.add.accumulate(terms[first : first + 128])[-1]
    return total.astype(np.float32)


@pytest.mark.parametrize("loops", ["Ijk", "jIk", "jkI", "IJk", "IkJ", "kIJ", "IJK"])
def test_deterministic_blocks_are_the_same_in_any_layout(tools, rng, loops):
    sizes = {"I": 131, "J": 6, "j": 6, "K": 4, "k": 4}
    program = CheckedProgram()
    x = rng.normal(size=[sizes[loop] for loop in loops]).astype(np.float32)
    reduced = [n for n, loop in enumerate(loops) if loop.isupper()]
    start = rng.normal(size=[sizes[loop] for loop in loops if loop.islower()]).astype(np.float32)
    terms = np.moveaxis(x, reduced, range(len(reduced))).reshape(-1, *start.shape)
    output = (start, subscripts(loops, str.islower))
    for stored in (x, subscripts(loops)), (x.T.copy(), subscripts(loops[::-1])):
        program.expect(in_blocks(terms, start), generic(program, loops, [stored], [output], ADD))
    program.check(tools, "--deterministic")


@MODES
def test_every_way_to_write_a_sum(tools, options):
    program = CheckedProgram()
    x = tenths(TERMS)
    total = exact(x)
    positive = "%z = arith.constant 0.0 : f32\n %c = arith.cmpf ogt, %x0, %z : f32\n"
    bodies = [
        (-total, "%y = arith.subf %x1, %x0 : f32"),
        (total * TENTH, "%y = math.fma %x0, %x0, %x1 : f32"),
        (2 * total, "%t = arith.addf %x0, %x1 : f32\n %y = arith.addf %t, %x0 : f32"),
        (total, positive + "%t = arith.addf %x1, %x0 : f32\n %y = arith.select %c, %t, %x1 : f32"),
        (
            total,
            positive
            + """%y = scf.if %c -> f32 {
                   %t = arith.addf %x1, %x0 : f32
                   scf.yield %t : f32
                 } else { scf.yield %x1 : f32 }""",
        ),
        (
            total,
            """%one = tensor.splat %x0 : tensor<2xf32>
               %i = linalg.index 0 : index
               %t = tensor.extract %one[%i] : tensor<2xf32>
               %y = arith.addf %x1, %t : f32""",
        ),
    ]
    for expected, body in bodies:
        body += "\n linalg.yield %y : f32"
        expect_kernel(program, "I", [(x, "I")], [(np.asarray(expected), "")], body)

    z = tenths(TERMS, 2) * np.complex64(1 + 3j)
    body = "%y = complex.add %x1, %x0 : complex<f32>\n linalg.yield %y : complex<f32>"
    expect_kernel(program, "Ij", [(z, "I, j")], [(exact(z, 0), "j")], body)
    expect_kernel(program, "IJ", [(z, "I, J")], [(exact(z), "")], body)
    expect_kernel(program, "IJ", [(z, "I, J")], [(exact(z, 0), "J")], body)

    half = tenths(TERMS, dtype=np.float16)
    body = "%t = arith.extf %x0 : f16 to f32\n" + ADD.replace("%x0", "%t")
    expect_kernel(program, "I", [(half, "I")], [(exact(half.astype(np.float32)), "")], body)
    program.check(tools, *options)


@MODES
def test_kernels_with_several_results(tools, options):
    program = CheckedProgram()
    x = tenths(TERMS, 2)
    body = """%double = arith.addf %x0, %x0 : f32
        %a = arith.addf %x1, %x0 : f32
        %b = arith.addf %x2, %double : f32
        %c = arith.maximumf %x3, %x0 : f32
        linalg.yield %a, %b, %c, %double : f32, f32, f32, f32"""
    for loops, y, kept in ("Ij", x, "j"), ("iJ", x.T.copy(), "i"):
        axis, whole = 1 - loops.index(kept), subscripts(loops)
        totals = [(z, kept) for z in (exact(y, axis), exact(2 * y, axis), y.max(axis))]
        expect_kernel(program, loops, [(y, whole)], [*totals, (2 * y, whole)], body)

    body = """%a = arith.addf %x1, %x0 : f32
        %b = arith.addf %x2, %x0 : f32
        linalg.yield %a, %b : f32, f32"""
    expect_kernel(program, "IJ", [(x, "I, J")], [(exact(x, 1), "I"), (exact(x, 0), "J")], body)
    program.check(tools, *options)


def test_outputs_that_collide_and_running_sums(tools):
    program = CheckedProgram()
    x = tenths(2 * TERMS)
    expect_kernel(
        program, "i", [(x, "i")], [(exact(x.reshape(2, -1), 1), f"i floordiv {TERMS}")], ADD
    )
    after = np.cumsum(x, dtype=np.float64).astype(np.float32)
    expected = [(exact(x), ""), (after, "I"), (np.append(np.float32(0), after[:-1]), "I")]
    body = "%y = arith.addf %x1, %x0 : f32\n linalg.yield %y, %y, %x1 : f32, f32, f32"
    expect_kernel(program, "I", [(x, "I")], expected, body)
    program.check(tools)


@MODES
def test_products_and_running_products(tools, options):
    program = CheckedProgram()
    x = np.full(TERMS, 1 + 2**-12, np.float32)
    running = np.cumprod(x, dtype=np.float64).astype(np.float32)
    body = "%y = arith.mulf %x0, %x1 : f32\n linalg.yield %y"
    start = (np.ones((), np.float32), "")
    product = generic(program, "I", [(x, "I")], [start], body + " : f32")
    program.expect(np.asarray(running[-1]), product, 2e-7)
    both = generic(program, "I", [(x, "I")], [start, (x, "I")], body + ", %y : f32, f32")
    program.lines.append(f"%both:2 = {both}")
    program.expect(running, "tensor.cast %both#1 : $T to $T", 2e-7)
    program.check(tools, *options)


def test_a_kernel_that_runs_as_loops_accumulates_halves_in_f32(tools):
    program = CheckedProgram()
    body = """%one = tensor.splat %x0 : tensor<2xbf16>
        %i = linalg.index 0 : index
        %t = tensor.extract %one[%i] : tensor<2xbf16>
        %y = arith.addf %x1, %t : bf16
        linalg.yield %y : bf16"""
    expect_kernel(program, "I", [(np.ones(512, BF16), "I")], [(np.array(512, BF16), "")], body, 0)
    program.check(tools)


@MODES
def test_a_compensated_sum_keeps_its_order(tools, rng, options):
    x = rng.random(1000, np.float32)
    total = lost = np.float32(0)
    for term in x:
        corrected = term - lost
        lost, total = (total + corrected) - total - corrected, total + corrected
    body = """%corrected = arith.subf %x0, %x2 : f32
        %total = arith.addf %x1, %corrected : f32
        %gained = arith.subf %total, %x1 : f32
        %lost = arith.subf %gained, %corrected : f32
        linalg.yield %total, %lost : f32, f32"""
    program = CheckedProgram()
    expected = [(np.asarray(total), ""), (np.asarray(lost), "")]
    expect_kernel(program, "I", [(x, "I")], expected, body, 0)
    program.check(tools, *options)


@MODES
def test_blocks_keep_signed_zeros_and_what_is_not_finite(tools, options):
    x = np.full((4, 300), -0.0, np.float32)
    x[1:, 5] = np.inf, np.nan, np.inf
    x[3, 200] = -np.inf
    program = CheckedProgram()
    start = np.full(4, -0.0, np.float32)
    for loops, stored in ("iJ", x), ("Ji", x.T.copy()):
        text = generic(program, loops, [(stored, subscripts(loops))], [(start, "i")], ADD)
        total = program.let(start, text)
        inverse = np.float32([-np.inf, 0, np.nan, np.nan])
        program.expect(inverse, f"arith.divf {program.splat(start, 1)}, {total} : $T")
    program.check(tools, *options)


@pytest.mark.parametrize(
    ("formula", "sizes"),
    [
        ("mK,Kn->mn", {"m": 2, "n": 3, "K": 100_003}),
        ("mK,Kn->mn", {"m": 65, "n": 70, "K": TERMS}),
        ("bKm,bnK->bnm", {"b": 2, "m": 2, "n": 3, "K": 8192}),
        ("HKm,HKn->mn", {"m": 2, "n": 3, "H": 101, "K": 100}),
        ("HmK,HnK->mn", {"m": 8, "n": 9, "H": 3001, "K": 8}),
        ("GmHK,HnGK->mn", {"m": 8, "n": 9, "G": 67, "H": 41, "K": 70}),
        ("mK,K->m", {"m": 2, "K": TERMS}),
    ],
)
def test_products_with_a_long_inner_dimension(tools, formula, sizes):
    inputs, output = formula.split("->")
    operands = []
    for letters in inputs.split(","):
        # Small powers of two tell the rows and columns apart.
        grids = np.indices([sizes[x] for x in letters], sparse=True)
        scale = sum(grid % 3 for x, grid in zip(letters, grids, strict=True) if x.islower())
        ones = np.ones([sizes[x] for x in letters], np.float32)
        operands.append(((ones * 2.0**scale).astype(np.float32) * TENTH, subscripts(letters)))
    expected = np.einsum(formula, *(x.astype(np.float64) for x, _ in operands), optimize=True)
    body = "%p = arith.mulf %x0, %x1 : f32\n %y = arith.addf %x2, %p : f32\n linalg.yield %y : f32"
    program = CheckedProgram()
    expected = [(expected.astype(np.float32), subscripts(output))]
    expect_kernel(program, "".join(sizes), operands, expected, body)
    program.check(tools)
