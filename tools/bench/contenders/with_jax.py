"""The models with `shard_map` and donated state, run by the variant: "xla" or "shoal"."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
import shoal
from jax.sharding import NamedSharding, PartitionSpec

from .models import HEADS, RATE, REPLICAS, Model, Tree

jax.config.update("jax_num_cpu_devices", REPLICAS)
AXIS = "replicas"


def _block(w: Tree, x: Tree, is_split: bool) -> Tree:
    def norm(x: Tree, n: int) -> Tree:
        normal = jax.nn.standardize(x, epsilon=1e-5) * w[f"scale{n}"] + w[f"shift{n}"]
        # One backward sum for all its users.
        return jax.lax.pcast(normal, AXIS, to="varying") if is_split else normal

    def columns(x: Tree, name: str) -> Tree:
        return x @ w[name] + w[f"{name}_bias"]

    def rows(x: Tree, name: str) -> Tree:
        return (jax.lax.psum(x @ w[name], AXIS) if is_split else x @ w[name]) + w[f"{name}_bias"]

    normal, by_head = norm(x, 1), (*x.shape[:2], -1, x.shape[2] // HEADS)
    query, key, value = (columns(normal, n).reshape(by_head) for n in ("query", "key", "value"))
    mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
    x = x + rows(mixed.reshape(*x.shape[:2], -1), "mix")
    return x + rows(jax.nn.gelu(columns(norm(x, 2), "up")), "down")


def prepare(model: Model, variant: str) -> tuple[Callable[[], float], dict[str, Any]]:
    is_split, adam = model.is_tensor_parallel, optax.adam(RATE)

    def loss(weights: Tree, x: Tree, target: Tree) -> Tree:
        for w in weights:
            is_block = model.is_transformer
            x = _block(w, x, is_split) if is_block else jnp.tanh(x @ w["dense"] + w["dense_bias"])
        error = jnp.mean(jnp.square(x - target))
        return error if is_split else jax.lax.pmean(error, AXIS)

    def update(weights: Tree, state: Tree, batch: Tree) -> Tree:
        value, gradients = jax.value_and_grad(loss)(weights, *batch)
        changes, state = adam.update(gradients, state)
        return optax.apply_updates(weights, changes), state, value

    def spec(dim: int | None) -> Tree:
        return PartitionSpec() if dim is None else PartitionSpec(*[None] * dim, AXIS)

    layouts = [{name: spec(model.split_dim(name)) for name in model.shapes()}] * model.layers
    states = layouts, (optax.ScaleByAdamState(spec(None), layouts, layouts), optax.EmptyState())
    inputs = *states, spec(None if is_split else 0)
    mesh = jax.make_mesh((REPLICAS,), (AXIS,))
    sharded = jax.shard_map(update, mesh=mesh, in_specs=inputs, out_specs=(*states, spec(None)))
    function = jax.jit(sharded, donate_argnums=(0, 1))

    weights, *batch = model.data()
    places = jax.tree.map(lambda layout: NamedSharding(mesh, layout), inputs)
    weights, state, batch = jax.device_put((weights, adam.init(weights), batch), places)
    start, facts = time.perf_counter(), {}
    train: Callable[..., Tree]
    if variant == "shoal":
        train = shoal.from_jax(function, weights, state, batch)
        facts["report"] = train.report
    else:
        train = compiled = function.lower(weights, state, batch).compile()
        memory: Any = compiled.memory_analysis()
        facts["report"] = {"pool_bytes": memory.temp_size_in_bytes}

    def step() -> float:
        nonlocal weights, state
        weights, state, value = train(weights, state, batch)
        if variant != "shoal":
            jax.block_until_ready(weights[0])
        return float(value)

    return step, facts | {"compile_seconds": time.perf_counter() - start}
