"""What the compiler calls equal is equal in a run, and what may hang or drift does not compile."""

import random
import re

import numpy as np
import pytest
from element_types import TYPES

from .generator import groups
from .generator.layouts import Separate, Shared
from .generator.program import Program
from .test_random_programs import comparable

BACKENDS = ["threads", pytest.param("nccl", marks=pytest.mark.gpu)]
SHARED = "{shoal.shared = #shoal.group<all>}"


def claims_about_results(tools, program):
    """The groups within which the analysis calls each result equal."""
    passes = ["inline", f"configure=replicas={program.replicas}", "print-equality"]
    text = tools.call("shoal-opt", tools.source(program.text), *(f"--shoal-{p}" for p in passes))
    listed = re.search(r"return \{equal = \[(.*?>)\]", text.stdout)[1]
    return [groups.parse(one, program.replicas) for one in re.findall(r"<(.*?)>", listed)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_whatever_is_called_equal_is_equal(tools, pytestconfig, backend):
    """The floats round, and the simulated NCCL sums them in another order for each group."""
    compared = 0
    for case in range(max(pytestconfig.getoption("cases") // 8, 4)):
        rng = random.Random(f"equal {backend} {pytestconfig.getoption('seed')} {case}")
        program = Program(rng, whole_numbers=False, replicas=rng.choice([4, 6, 6, 8]))
        values = program.values
        program.add_results((value, Separate(value.type, program.replicas)) for value in values)
        own = slice(len(program.outputs) - len(values), len(program.outputs))
        claims = claims_about_results(tools, program)[own]
        # Annotated as shared, each must pass the checks, also after every rewrite.
        program.add_results((x, Shared(x.type, g)) for x, g in zip(values, claims, strict=True))
        flags = [f"--replicas={program.replicas}", f"--steps={program.steps}"]
        flags += [f"--backend={backend}", *(["-O0"] if case % 3 == 0 else [])]
        outputs = tools.run(program.text, program.inputs, *flags, results=len(program.outputs))
        runs = zip(values, claims, outputs.outputs[own], program.outputs[own], strict=True)
        for value, claim, got, modelled in runs:
            for first, *others in claim.lists:
                for other in others if value.type.count else []:
                    where = f"{value} on replicas {first} and {other} in case {case}"
                    assert got[first].tobytes() == got[other].tobytes(), where
                    rows = comparable(modelled)
                    np.testing.assert_array_equal(rows[first], rows[other], where)
                    compared += 1
    assert compared >= 20


GRID = """func.func @main(%x: tensor<99xf32>) -> (tensor<99xf32>, tensor<99xf32> ANNOTATION) {
  %rows = shoal.all_reduce add %x over <consecutive 2> : tensor<99xf32>
  %half = math.sin %rows : tensor<99xf32>
  %grid = shoal.all_reduce add %half over <orthogonal 4> : tensor<99xf32>
  return %grid, %grid : tensor<99xf32>, tensor<99xf32>
}"""


@pytest.mark.gpu
@pytest.mark.parametrize("level", [[], ["-O0"]])
def test_columns_that_a_check_relies_on_round_alike(tools, rng, level):
    x = rng.normal(size=(8, 99)).astype(np.float32)
    options = ["--replicas=8", "--backend=nccl", *level]
    free, _ = tools.run(GRID.replace("ANNOTATION", ""), [x], *options, results=2).outputs
    assert (free[0] != free[1]).any()
    pinned, _ = tools.run(GRID.replace("ANNOTATION", SHARED), [x], *options, results=2).outputs
    assert (pinned == pinned[0]).all()
    np.testing.assert_allclose(pinned[0], np.sin(x[::2] + x[1::2]).sum(0), atol=1e-5)


# Sequence parallelism: each replica has other tokens, and all have the norm's weight.
NORM_BACKWARD = """
#both = affine_map<(token, feature) -> (token, feature)>
#feature = affine_map<(token, feature) -> (feature)>
func.func private @backward(%normed: tensor<3x4xf32>, %dy: tensor<3x4xf32>) -> tensor<4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %dweight = linalg.generic {indexing_maps = [#both, #both, #feature],
                             iterator_types = ["reduction", "parallel"]}
      ins(%normed, %dy : tensor<3x4xf32>, tensor<3x4xf32>) outs(%zeros : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %total, %product : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  return %dweight : tensor<4xf32>
}
func.func @main(
    %weight: tensor<4xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0, shoal.name = "norm"},
    %normed: tensor<3x4xf32> {shoal.name = "normed"}, %dy: tensor<3x4xf32>) -> tensor<4xf32> {
  %own = func.call @backward(%normed, %dy) : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<4xf32>
  %over_data = shoal.all_reduce add %own over <orthogonal 3> : tensor<4xf32>
  %over_tokens = shoal.all_reduce add %over_data over <consecutive 2> : tensor<4xf32>
  %new = arith.subf %weight, GRADIENT : tensor<4xf32>
  return %new : tensor<4xf32>
}"""


def test_a_norm_weight_whose_gradient_is_not_reduced(tools, rng):
    weight = np.ones(4, np.float32)
    normed, dy = rng.integers(-9, 9, (2, 6, 3, 4)).astype(np.float32)
    inputs = [weight, normed, dy]
    right = tools.run(NORM_BACKWARD.replace("GRADIENT", "%over_tokens"), inputs, "--replicas=6")
    np.testing.assert_array_equal(right.outputs[0], weight - (normed * dy).sum((0, 1)))

    message = tools.error(NORM_BACKWARD.replace("GRADIENT", "%over_data"), inputs, "--replicas=6")
    assert "23:3: error: expected the next value of argument 0 ('norm') to be equal" in message
    assert (
        "20:16: note: this shoal.all_reduce leaves it equal only within <orthogonal 3>" in message
    )
    assert "the difference enters with argument 1 ('normed')" in message
    assert "shoal.all_reduce or shoal.broadcast over <consecutive 2> would fix" in message


def claim(type_):
    return f"""func.func @main(%x: {type_}) -> {type_} {{
      %same = shoal.assume_shared %x over <consecutive 2> : {type_}
      return %same : {type_}
    }}"""


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("element", ["f32", "i1", "f8E5M2", "complex<f32>"])
def test_claims_are_tested_bit_for_bit(tools, backend, element):
    options = ["--replicas=4", f"--backend={backend}", "--check-shared"]
    image = tools.compile(claim(f"tensor<2x3x{element}>"), *options)
    x = np.zeros((4, 2, 3), TYPES[element])
    x[2:, 0] = np.nan
    assert tools.run(image, [x], tool="shoal-exec").outputs[0].tobytes() == x.tobytes()
    x[3, 1, 2] = True if element == "i1" else -0.0
    message = tools.error(image, [x], tool="shoal-exec")
    assert "program.mlir:2:15: expected equal bits" in message
    assert "replica 3 has other bits" in message


def test_a_claim_is_believed_unless_it_is_tested(tools):
    assert tools.run(claim("index"), ["[1, 2]"], "--replicas=2").outputs[0].tolist() == [1, 2]
    assert "replica 1" in tools.error(claim("index"), ["[1, 2]"], "--replicas=2", "--check-shared")


def test_few_errors_are_shown_of_many(tools):
    many = range(25)
    types = ", ".join("f32" for _ in many)
    text = f"""func.func @main(%x: f32) -> ({", ".join(f"f32 {SHARED}" for _ in many)}) {{
      return {", ".join("%x" for _ in many)} : {types}
    }}"""
    message = tools.call("shoal-compile", tools.source(text), "--replicas=2", status=1).stderr
    assert message.count("error: expected result") == 10
    assert "15 more errors" in message
