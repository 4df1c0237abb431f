"""Flax NNX and Equinox steps, over several calls, against JAX's own."""

import signal
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import shoal
from flax import linen, nnx

from .peer import assert_close, mesh_of

BATCHES = [np.random.default_rng(n).standard_normal((n, 4), np.float32) for n in (8, 8, 4)]


class Network(nnx.Module):
    def __init__(self, rngs):
        self.frozen = nnx.Variable(jnp.arange(4.0))
        self.linear = self.tied = nnx.Linear(4, 4, rngs=rngs)
        self.norm = nnx.BatchNorm(4, rngs=rngs)
        self.dropout = nnx.Dropout(0.25, rngs=rngs)

    def __call__(self, x):
        return self.tied(self.dropout(self.norm(jnp.tanh(self.linear(x))))) + self.frozen[...]


def objects():
    model = Network(nnx.Rngs(0))
    return model, nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param), nnx.metrics.Average()


def train(model, optimizer, average, x, power=2):
    loss, grads = nnx.value_and_grad(lambda model: (model(x) ** power).mean())(model)
    optimizer.update(model, grads)
    average.update(values=loss)
    return loss


@pytest.mark.parametrize(
    ("step", "rest", "donates"),
    [
        (train, (), False),
        (nnx.jit(train, static_argnums=4, donate_argnums=(0, 1)), (4,), True),
    ],
    ids=["plain", "jit"],
)
def test_an_nnx_step_updates_its_objects(step, rest, donates):
    ours, theirs = objects(), objects()
    compiled = shoal.from_jax(step, *ours, BATCHES[0], *rest)
    peer = nnx.jit(train, static_argnums=4)
    for x in BATCHES:
        old = ours[0].linear.kernel.get_value()
        assert_close(compiled(*ours, x, *rest), peer(*theirs, x, *rest))
    assert_close(nnx.state(ours), nnx.state(theirs), 1e-4)
    assert ours[0].linear is ours[0].tied
    assert old.storage.is_donated == donates
    states = {x.name for x in compiled.program.arguments if x.is_state}
    assert ("model.linear.kernel" in states) == donates


def test_a_trained_module_is_an_ordinary_one():
    ours, theirs, x = objects(), objects(), BATCHES[0]
    forward = shoal.from_jax(Network.__call__, ours[0], x)
    shoal.from_jax(train, *ours, x)(*ours, x)
    nnx.jit(train)(*theirs, x)
    for model in (ours[0], theirs[0]):
        model.eval()
    for call in (forward, Network.__call__, nnx.jit(Network.__call__)):
        assert_close(call(ours[0], x), theirs[0](x), 1e-4)


def test_a_step_may_add_to_a_module_and_return_it():
    def note(model, x):
        model.seen = nnx.Intermediate(x.sum() + getattr(model, "seen", 0))
        return model

    model = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
    step = shoal.from_jax(note, model, BATCHES[0])
    assert not hasattr(model, "seen")
    assert step(step(model, BATCHES[0]), BATCHES[1]) is model
    assert_close(model.seen.get_value(), 2 * BATCHES[0].sum())


@pytest.mark.parametrize("how", ["module", "method", "partial"])
def test_a_module_that_the_function_is_bound_to_is_updated(how):
    ours, theirs = (nnx.Dropout(0.5, rngs=nnx.Rngs(0)) for _ in range(2))
    bound = {
        "module": ours,
        "method": ours.__call__,
        "partial": partial(nnx.jit(lambda layer, x: layer(x)), ours),
    }
    compiled = shoal.from_jax(bound[how], BATCHES[0])
    for _ in range(2):
        assert_close(compiled(BATCHES[0]), theirs(BATCHES[0]))


def test_donation_uses_up_values_but_no_variable_that_a_module_keeps():
    def shift(model, x):
        model.bias[...] += 1
        return x[:4]

    model, x = nnx.Linear(4, 4, rngs=nnx.Rngs(0)), BATCHES[0]
    in_place = shoal.from_jax(shift, model, x, donate_argnums=0)
    assert [x.name for x in in_place.program.arguments if x.is_state] == ["model.bias"]
    halve = jax.jit(lambda state: jax.tree.map(lambda w: w / 2, state), donate_argnums=0)
    assert all(x.is_state for x in shoal.from_jax(halve, nnx.state(model)).program.arguments)


def test_a_data_parallel_nnx_step():
    @nnx.jit(donate_argnums=(0, 1))
    @nnx.shard_map(mesh=mesh_of(i=2), in_specs=(jax.P(), jax.P(), jax.P("i")), out_specs=jax.P())
    def step(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda m: jax.lax.pmean((m(x) ** 2).mean(), "i"))(model)
        optimizer.update(model, grads)
        return loss

    models = [nnx.Linear(4, 4, rngs=nnx.Rngs(0)) for _ in range(2)]
    ours, theirs = [(m, nnx.Optimizer(m, optax.adam(0.1), wrt=nnx.Param)) for m in models]
    compiled = shoal.from_jax(step, *ours, BATCHES[0], shard_state=3)
    for x in BATCHES:
        assert_close(compiled(*ours, x), step(*theirs, x))
    assert_close(nnx.state(ours), nnx.state(theirs))


@pytest.mark.parametrize("donate", [None, "all-except-first"])
def test_an_equinox_step(donate):
    optimizer = optax.adam(0.01)

    def train(batch, model, state):
        def loss(model):
            network, dropout = model
            return (dropout(jax.vmap(network)(x), key=key) ** 2).mean()

        x, key = batch
        value, grads = eqx.filter_value_and_grad(loss)(model)
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state, value

    def start():
        model = eqx.nn.MLP(4, 2, 3, 1, key=jax.random.key(0)), eqx.nn.Dropout(0.25)
        return model, optimizer.init(eqx.filter(model, eqx.is_array))

    ours, theirs, key, peer = start(), start(), jax.random.key(1), eqx.filter_jit(train)
    step = eqx.filter_jit(train, donate=donate) if donate else train
    compiled = shoal.from_jax(step, (BATCHES[0], key), *ours)
    for n, x in enumerate(BATCHES):
        if n == 2:
            ours, theirs = [(eqx.nn.inference_mode(x[0]), x[1]) for x in (ours, theirs)]
        ours, theirs = compiled((x, key), *ours[:2]), peer((x, key), *theirs[:2])
    assert ours[0][1] == theirs[0][1]
    assert ours[0][0].activation is theirs[0][0].activation
    assert_close(eqx.filter(ours, eqx.is_array), eqx.filter(theirs, eqx.is_array))
    assert any(x.is_state for x in compiled.program.arguments) == (donate == "all-except-first")


def test_numbers_are_static_under_filter_jit():
    repeat = eqx.filter_jit(lambda x, n, name: (jnp.tile(x, n), n + 1, name))
    compiled = shoal.from_jax(repeat, BATCHES[0], 1, "a")
    for n, name in ((1, "a"), (2, "b")):
        tiled, *rest = compiled(BATCHES[0], n, name)
        assert_close(tiled, np.tile(BATCHES[0], n))
        assert rest == [n + 1, name]


def test_a_linen_model_that_is_closed_over_is_traced_once():
    traces = []

    class Scaled(linen.Module):
        width: int

        @linen.compact
        def __call__(self, x):
            traces.append(x.shape)
            return linen.Dense(self.width)(x)

    model, x = Scaled(2), BATCHES[0]
    weights = model.init(jax.random.key(0), x)
    compiled = shoal.from_jax(model.apply, weights, x)
    for _ in range(2):
        assert_close(compiled(weights, x), model.apply(weights, x))
    assert len(traces) == 4


def test_ctrl_c_waits_until_the_objects_are_updated(monkeypatch):
    model = nnx.Linear(1, 1, rngs=nnx.Rngs(0))

    def count(model):
        model.bias[...] += 1

    step, update = shoal.from_jax(count, model), nnx.from_tree
    monkeypatch.setattr(
        nnx, "from_tree", lambda *a, **k: signal.raise_signal(signal.SIGINT) or update(*a, **k)
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            step(model)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert model.bias[...].tolist() == [1]


def test_a_static_leaf_that_keeps_changing_is_named():
    step = shoal.from_jax(eqx.filter_jit(lambda rate: jnp.float32(rate)), 0.0)
    with pytest.warns(RuntimeWarning, match="'rate' keeps changing"):
        assert [float(step(float(n))) for n in range(11)] == list(range(11))
