"""What a step leaves in the padding of split state never reaches the next step."""

import numpy as np
import pytest

PIECE = "tensor<2x3xf32>"


@pytest.mark.parametrize(
    ("cuts", "shape", "copies", "stage"),
    [
        ([(0, 3, "consecutive 2")], (3, 3), 2, 0),
        ([(0, 3, "consecutive 2")], (3, 3), 2, 3),
        ([(0, 3, "consecutive 2"), (1, 5, "orthogonal 2")], (3, 5), 1, 0),
        ([(1, 9, "consecutive 2"), (1, 5, "orthogonal 2")], (2, 9), 1, 0),
    ],
)
def test_each_step_finds_zeros_in_the_padding(tools, cuts, shape, copies, stage):
    split = ", ".join(f"#shoal.cut<dim {dim} of {size} over <{over}>>" for dim, size, over in cuts)
    program = f"""
    func.func @main(%w: {PIECE} {{shoal.next = 0, shoal.split = [{split}]}})
        -> ({PIECE}, {PIECE}) {{
      %one = arith.constant dense<1.0> : {PIECE}
      %next = arith.addf %w, %one : {PIECE}
      return %next, %w : {PIECE}, {PIECE}
    }}"""
    options = "--replicas", 4, "--steps", 3, "--shard-state", stage
    last, seen = tools.run(program, [np.zeros(shape, np.float32)], *options, results=2).outputs
    np.testing.assert_array_equal(last, np.full(shape, 3))
    assert seen.sum() == 2 * copies * last.size
