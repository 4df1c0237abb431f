"""How `shoal.from_jax` lays out, donates and refuses."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shoal
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal
from Python.programs import run_python

from . import models
from .peer import assert_close, check, mesh_of
from .programs import ALL, PROGRAMS, ROWS, on

X = np.arange(8, dtype=np.float32).reshape(4, 2)


def next_line():
    return f"{__file__}:{sys._getframe(1).f_lineno + 1}"


@on(2, (ALL, ROWS), ALL)
def accumulate(total, x):
    return {"sum": total["sum"] + lax.psum(x, "i")}


def test_importing_shoal_does_not_import_jax():
    assert run_python("import sys; print('jax' in sys.modules)") == "False\n"


@pytest.mark.parametrize("how", ["jit", "keyword"])
def test_donated_state_stays_resident_and_cannot_be_reused(how):
    start = {"sum": np.zeros((2, 2), np.float32)}
    if how == "jit":
        step = shoal.from_jax(jax.jit(accumulate, donate_argnums=0), start, X)
    else:
        step = shoal.from_jax(accumulate, start, X, donate_argnums=0)
    assert [(x.name, x.is_state) for x in step.program.arguments] == [
        ("total.sum", True),
        ("x", False),
    ]
    first = step(start, jnp.asarray(X))
    used = shoal.memory_used()
    second = step(first, X.astype(np.float64))
    assert shoal.memory_used() == used
    assert_array_equal(second["sum"], 2 * (X[:2] + X[2:]))
    with pytest.raises(shoal.Error, match="donated"):
        np.asarray(first["sum"])


def test_specs_become_layouts():
    mesh = mesh_of(a=2, b=4)
    specs = P(None, "b"), P(("b", "a")), P()
    same = jax.shard_map(lambda *x: x, mesh=mesh, in_specs=specs, out_specs=specs)
    x = np.arange(64).reshape(8, 8).astype(np.int32)
    columns, rows, whole = shoal.from_jax(same, x, x, x)(x, x, x)
    for found, spec in zip((columns, rows, whole), specs, strict=True):
        for shard in jax.device_put(x, NamedSharding(mesh, spec)).addressable_shards:
            assert_array_equal(found.piece(shard.device.id), shard.data)
    assert whole.form.shared == (tuple(range(8)),)


def test_each_state_is_updated_by_its_own_result():
    swapped = on(2, ALL, ALL)(lambda a, b: (b * 2, a + b * 2 * 3))
    text = shoal.from_jax(swapped, X, X, donate_argnums=(0, 1)).text
    assert '"a", shoal.shared = #shoal.group<all>, shoal.next = 1' in text


def test_an_abstract_mesh_needs_no_devices():
    mesh = AbstractMesh((12,), ("i",))
    total = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=ROWS, out_specs=ALL)
    program = shoal.from_jax(total, jax.ShapeDtypeStruct((12,), np.int32))
    assert_array_equal(program(np.arange(12)), [66])


def test_numbers_unused_and_static_arguments():
    @partial(jax.jit, static_argnums=1)
    def scale(x, power, unused):
        return on(2, ROWS, ROWS)(lambda x: x**power)(x)

    program = shoal.from_jax(scale, X, 3, X)
    assert_array_equal(program(X, 3, X), X**3)
    with pytest.raises(ValueError, match="static argument 'power' to be 3"):
        program(X, 2, X)
    multiply = shoal.from_jax(on(2, (ROWS, ALL), ROWS)(jnp.multiply), X, 1.0)
    assert_array_equal(multiply(multiply(X, 2.0), 0.25), X / 2)


@pytest.mark.parametrize("how", ["jit", "pmap"])
def test_static_arguments_are_told_from_numbers_and_none(how):
    def scale(x, mask, rate, power):
        return rate * x**power

    if how == "jit":
        fn = jax.jit(scale, static_argnums=3)
    else:
        fn = jax.pmap(scale, in_axes=(0, None, None, None), static_broadcasted_argnums=3)
    program = shoal.from_jax(fn, X, None, 0.5, np.int32(2))
    assert_array_equal(program(X, None, 3.0, 2), 3 * X**2)


def test_keywords():
    @partial(jax.jit, static_argnames="sign", donate_argnames="total")
    def update(total, x, *, sign):
        return accumulate(total, x if sign == "+" else -x)

    total = {"sum": X[:2]}
    step = shoal.from_jax(partial(update, sign="-"), total, X)
    assert step.program.arguments[0].is_state
    assert_array_equal(step(x=X, total=total)["sum"], -X[2:])
    with pytest.raises(TypeError, match=r"\(total, x\), but got 1 and the keywords \(y\)"):
        step(total, y=X)


def test_a_result_of_pmap_can_be_indexed():
    mean = jax.pmap(lambda x: lax.pmean(x.sum(), "i"), "i")
    losses = shoal.from_jax(mean, X)(X)
    assert (losses[0], list(losses)) == (7, [7] * 4)
    assert shoal.from_jax(jnp.sum, X)(X).item() == 28


def test_assuming_what_a_ring_made_equal():
    @jax.shard_map(
        mesh=mesh_of(a=2, b=2), in_specs=P("a", "b"), out_specs=P(None, "b"), check_vma=False
    )
    def total(x):
        return shoal.assume_shared(x + lax.ppermute(x, "a", [(0, 1), (1, 0)]), over="a")

    assert_array_equal(check(total, X, check_shared=True), X[:2] + X[2:])
    check(jax.grad(lambda x: (total(x) ** 2).sum()), X, check_shared=True)
    with pytest.raises(ValueError, match=r"mesh axes \['i'\], but got 'j'"):
        shoal.from_jax(on(2, ROWS, ROWS)(partial(shoal.assume_shared, over="j")), X)


def test_assuming_that_the_step_count_of_pmap_is_shared():
    @partial(jax.pmap, axis_name="i")
    def step(count, x):
        return lax.cond(shoal.assume_shared(count) % 2 == 0, lambda: lax.psum(x, "i"), lambda: x)

    counts = np.zeros(4, np.int32)
    check(step, counts, X)
    with pytest.raises(shoal.Error, match="assume_shared"):
        shoal.from_jax(step, counts, X, check_shared=True)(np.arange(4), X)


@pytest.mark.parametrize(
    "work",
    [jnp.argmax, jnp.argsort, jnp.flip, lambda y, n: jnp.pad(y, [(1 - n, 0), (n, 2 * n)])],
    ids=["argmax", "argsort", "flip", "pad"],
)
def test_work_along_a_dimension_that_is_not_split(work):
    check(lambda x: work(on(2, ROWS, ROWS)(jnp.sin)(x), 1), X)
    with pytest.raises(shoal.Error, match="is split along dimension 0"):
        shoal.from_jax(lambda x: work(on(2, ROWS, ROWS)(jnp.sin)(x), 0), X)


def test_work_on_split_values_that_leaves_no_choice():
    def function(x):
        y = on(2, ROWS, ROWS)(jnp.sin)(x) * x[0]
        return y.T.reshape(1, 2, 4)[:, 1:], y.max(0), lax.cond(y.sum() > 0, jnp.cos, jnp.exp, y)

    check(function, X)


def test_wrong_calls_name_the_argument():
    total = {"sum": X[:2]}
    step = shoal.from_jax(accumulate, total, X)
    with pytest.raises(TypeError, match=r"expected the arguments \(total, x\), but got 1"):
        step(total)
    with pytest.raises(TypeError, match="argument 'total': expected a tree like"):
        step({"other": X[:2]}, X)
    with pytest.raises(ValueError, match=r"argument 'x': expected the shape \(4, 2\)"):
        step(total, X.T)
    with pytest.raises(shoal.Error, match="expected 2 replicas"):
        shoal.from_jax(accumulate, total, X, replicas=4)


def test_integers_do_not_change_their_sign():
    bright = np.full(2, 200, np.uint8)
    halve = shoal.from_jax(lambda x, n: x // n, bright.view(np.int8), 2)
    with pytest.raises(TypeError, match="argument 'x': expected the dtype int8, but got uint8"):
        halve(bright, 2)
    with pytest.raises(ValueError, match="argument 'n': expected a number that int32 holds"):
        halve(bright.view(np.int8), 2**31)


def test_all_that_is_unsupported_is_listed_with_its_python_line():
    lines = []

    def function(x):
        lines.append(next_line())
        spectrum = jnp.fft.fft(x)
        lines.append(next_line())
        return spectrum, jax.pure_callback(np.sin, jax.typeof(x), x)

    with pytest.raises(shoal.Error) as error:
        shoal.from_jax(on(2, ROWS, ROWS, check_vma=False)(function), X)
    first, second = str(error.value).splitlines()[1:]
    assert first == f"  {lines[0]}: stablehlo.fft"
    assert second.startswith(f"  {lines[1]}: the custom call @")


@pytest.mark.parametrize("how", ["argument", "jit", "constraint", "replicas", "axis"])
def test_partitioning_is_not_left_to_xla(how):
    rows = NamedSharding(mesh_of(i=2), ROWS)
    attempts = {
        "argument": lambda: shoal.from_jax(jnp.sum, jax.device_put(X, rows)),
        "jit": lambda: shoal.from_jax(jax.jit(jnp.sin, in_shardings=rows), X),
        "constraint": lambda: shoal.from_jax(lambda x: lax.with_sharding_constraint(x, rows), X),
        "replicas": lambda: shoal.from_jax(jnp.sin, X, replicas=2),
        "axis": lambda: shoal.from_jax(
            jax.shard_map(
                jnp.sin, mesh=mesh_of(i=2, j=2), in_specs=ROWS, out_specs=ROWS, axis_names={"i"}
            ),
            X,
        ),
    }
    with pytest.raises(shoal.Error, match=r"shard_map.* to XLA|to XLA.*shard_map"):
        attempts[how]()


def test_a_product_of_split_values_is_refused_at_its_line():
    lines = []

    def function(x):
        y = on(2, ROWS, ROWS)(jnp.sin)(x)
        lines.append(next_line())
        return y.T @ y

    with pytest.raises(shoal.Error, match=r"dot_general is split .*jax\.shard_map") as error:
        shoal.from_jax(function, X)
    assert str(error.value).startswith(lines[0])


def test_a_product_writes_its_gradient_transposed_and_random_bits_fuse():
    w, x = np.zeros((2, 256, 256), np.float32)
    gradient = on(2, (ALL, ROWS), ALL)(jax.grad(lambda w, x: lax.psum(((x @ w) ** 2).sum(), "i")))
    assert shoal.from_jax(gradient, w, x[:2]).report["pool_bytes"] < w.nbytes

    dropout = shoal.from_jax(models.dropout, x, jax.random.key(0))
    assert dropout.report["pool_bytes"] <= 2.1 * x.nbytes


def test_a_forgotten_reduction_is_an_error_at_the_users_line():
    lines = []

    @on(2, (ALL, ROWS), ALL, check_vma=False)
    def step(w, x):
        lines.append(next_line())
        return w - 0.1 * x.sum(0)

    with pytest.raises(shoal.Error, match="shared") as error:
        shoal.from_jax(step, X[0], X, donate_argnums=0)
    assert lines[0] in str(error.value)


@pytest.mark.parametrize("stage", [1, 3])
def test_optax_state_can_be_sharded(stage):
    fn, (params, state, *batch) = PROGRAMS["mlp_adam_outside"](4)
    plain = shoal.from_jax(fn, params, state, *batch, shard_state=0)
    sharded = shoal.from_jax(fn, params, state, *batch, shard_state=stage)
    assert sharded.report["state_bytes"] < 0.7 * plain.report["state_bytes"]
    found = expected = params, state
    for _ in range(3):
        found, expected = sharded(*found[:2], *batch), fn(*expected[:2], *batch)
    assert_close(found, expected)
