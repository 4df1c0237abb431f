"""Identities of real numbers that complex floats do not obey."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("first", "second", "model"),
    [
        ("sub %x, %y", "add %t, %y", lambda x, y: (x - y) + y),
        ("sub %x, %y", "add %y, %t", lambda x, y: y + (x - y)),
        ("add %x, %y", "sub %t, %y", lambda x, y: (x + y) - y),
    ],
)
def test_a_term_and_its_negation_both_round(tools, first, second, model):
    program = f"""
    !c = complex<f32>
    func.func @main(%xs: tensor<2x!c>, %ys: tensor<2x!c>) -> tensor<2x!c> {{
      %zs = linalg.map ins(%xs, %ys : tensor<2x!c>, tensor<2x!c>) outs(%xs : tensor<2x!c>)
        (%x: !c, %y: !c, %unused: !c) {{
          %t = complex.{first} : !c
          %z = complex.{second} : !c
          linalg.yield %z : !c
        }}
      return %zs : tensor<2x!c>
    }}"""
    x, y = np.complex64([[1 + 1j, 2 + 2j]]), np.complex64([[1e10, np.inf]])
    (got,) = tools.run(program, [x, y], "--replicas=1", "--deterministic").outputs
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got.view(np.float32), model(x, y).view(np.float32))


def test_the_logarithm_of_an_exponential_is_on_the_principal_branch(tools):
    program = """func.func @main(%x: complex<f32>) -> complex<f32> {
      %e = complex.exp %x : complex<f32>
      %y = complex.log %e : complex<f32>
      return %y : complex<f32>
    }"""
    x = np.complex64([1 + 7j])
    (got,) = tools.run(program, [x], "--replicas=1").outputs
    np.testing.assert_allclose(got, np.log(np.exp(x)), rtol=1e-5)
