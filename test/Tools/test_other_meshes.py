"""On another mesh, a checkpoint tells its own model from another program."""

import numpy as np
import pytest
import shoal
from shoal import nn

from .programs import SHARED


def averaging(replicas, scale=None):
    """Takes a tenth of the mean of 12 numbers from `w`. Each replica has a row of them."""
    row = f"tensor<{12 // replicas}xf32>"
    return f"""module attributes {{shoal.replicas = {replicas}}} {{
  func.func @main(%w: tensor<f32> {{{SHARED}, shoal.next = 0}}, %x: {row}) -> tensor<f32> {{
    %zero = arith.constant dense<0.0> : tensor<f32>
    %scale = arith.constant dense<{scale or replicas / 12}> : tensor<f32>
    %rate = arith.constant dense<0.1> : tensor<f32>
    %sum = linalg.reduce {{ arith.addf }} ins(%x : {row}) outs(%zero : tensor<f32>) dimensions = [0]
    %own = arith.mulf %sum, %scale : tensor<f32>
    %mean = shoal.all_reduce mean %own : tensor<f32>
    %change = arith.mulf %mean, %rate : tensor<f32>
    %next = arith.subf %w, %change : tensor<f32>
    return %next : tensor<f32>
  }}
}}"""


def inputs(replicas):
    return ["0", np.arange(12, dtype=np.float32).reshape(replicas, -1)]


@pytest.fixture
def saved(tools):
    tools.run(averaging(2), inputs(2), "--checkpoint=ck")
    return ["--checkpoint=ck", "--steps=2"]


@pytest.mark.parametrize("replicas", [1, 4, 12])
def test_types_and_the_constants_that_follow_them_may_differ(tools, saved, replicas):
    (w,) = tools.run(averaging(replicas), ["9", inputs(replicas)[1]], *saved).outputs
    np.testing.assert_allclose(w, -1.1, rtol=1e-6)


def test_another_program_is_refused(tools, saved):
    changes = [("subf", "addf"), ("%w, %change", "%change, %w"), ("reduce mean", "reduce max")]
    changes += [("<0.1>", "<0.3>"), ("arith.addf", "arith.maximumf"), ("<0.0>", "<1.0>")]
    for other in [averaging(4, scale=0.4), *(averaging(4).replace(*pair) for pair in changes)]:
        assert "another program; give --changed-program" in tools.error(other, inputs(4), *saved)


def test_a_rate_that_changes_as_the_mesh_does_is_no_divisor(tools, saved):
    for rate in ("<0.05>", "<0.2>"):
        other = averaging(4).replace("<0.1>", rate)
        assert "another program" in tools.error(other, inputs(4), *saved)


def test_the_rows_of_an_input_may_be_regrouped_but_not_changed(tools, saved):
    assert "another input for 'arg1'" in tools.error(averaging(4), ["0", inputs(4)[1] + 1], *saved)


def fitting(replicas, rate=0.25, first=0, columns=2, order=1, adds=False):
    """Fits `w` to the mean of some columns of 8 rows."""

    def loss(w, x):
        error = w - x[:, ::order][:, first : first + 3]
        own = np.mean(np.where(np.arange(3) < columns, error, 0) ** 2)
        return shoal.all_reduce(own) if adds else shoal.all_reduce(own, "mean")

    def step(w, x):
        return w - rate * shoal.grad(loss)(w, x) / (replicas if adds else 3)

    annotations = shoal.state(shoal.shared()), shoal.split(0)
    return shoal.jit(step, inputs=annotations, replicas=replicas).lower(*FITTED)


FITTED = [np.zeros(3, "f"), np.arange(40, dtype="f").reshape(8, 5)]


@pytest.mark.parametrize("adds", [False, True])
def test_a_traced_step_keeps_its_rate_slices_and_masks(tools, adds):
    tools.run(fitting(2, adds=adds), FITTED, "--checkpoint=ck")
    words = [FITTED, "--checkpoint=ck", "--steps=2"]
    for change in ({"rate": 0.125}, {"rate": 0.5}, {"first": 1}, {"columns": 1}, {"order": -1}):
        assert "another program" in tools.error(fitting(4, adds=adds, **change), *words)
    (w,) = tools.run(fitting(4, adds=adds), *words).outputs
    left = 1 - 0.25 * 2 / 3 / (1 if adds else 3)
    np.testing.assert_allclose(w, np.array([17.5, 18.5, 0]) * (1 - left**2), rtol=1e-5)


def test_the_program_may_change_on_purpose(tools, saved):
    other = averaging(2).replace("<0.1>", "<1.0>")
    (w,) = tools.run(other, inputs(2), *saved, "--changed-program").outputs
    np.testing.assert_allclose(w, -0.55 - 5.5, rtol=1e-6)


def test_a_language_model_whose_padding_is_masked_on_one_mesh_only(tools, rng):
    table, ids = rng.normal(size=(10, 8)).astype("f"), rng.integers(10, size=(4, 3))

    def program(data, tensor, activation=nn.gelu):
        mesh = shoal.Mesh(data=data, tensor=tensor)
        rows, words = mesh.group("data"), {"vocabulary": 10, "over": mesh.group("tensor")}

        def loss(table, ids):
            x = activation(nn.embedding(ids, table, **words))
            logits = nn.column_linear(x, table.T, over=words["over"])
            losses = nn.cross_entropy(logits, ids, **words)
            return shoal.all_reduce(losses.mean(), "mean", over=rows)

        annotations = shoal.state(shoal.split(0, words["over"], size=10)), shoal.split(0, rows)
        return shoal.jit(
            lambda table, ids: table - 0.5 * shoal.grad(loss)(table, ids),
            inputs=annotations,
            replicas=mesh.replicas,
        ).lower(table, ids)

    (unbroken,) = tools.run(program(1, 1), [table, ids], "--steps=3").outputs
    for steps, mesh in enumerate([(2, 2), (1, 3), (4, 1)], 1):
        done = tools.run(program(*mesh), [table, ids], "--checkpoint=ck", "--steps", steps)
    np.testing.assert_allclose(done.outputs[0], unbroken, atol=1e-5)
    message = tools.error(program(2, 2, np.tanh), [table, ids], "--checkpoint=ck", "--steps=4")
    assert "another program" in message


def test_another_program_is_refused_when_both_are_lowered(tools):
    tools.run(tools.lower(averaging(2), "replicas=2"), inputs(2), "--checkpoint=ck")
    other = tools.lower(averaging(4).replace("subf", "addf"), "replicas=4")
    assert "another program" in tools.error(other, inputs(4), "--checkpoint=ck")
    same = tools.lower(averaging(4), "replicas=4")
    (w,) = tools.run(same, inputs(4), "--checkpoint=ck", "--steps=2").outputs
    np.testing.assert_allclose(w, -1.1, rtol=1e-6)
