"""The models with Shoal's tracer. The variant is a stage of `shard_state`, or "auto"."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import shoal
from shoal import nn

from .models import HEADS, RATE, REPLICAS, Model, Tree


def _block(w: Tree, x: Tree, over: shoal.Group) -> Tree:
    def columns(x: Tree, name: str) -> Tree:
        return nn.column_linear(x, w[name], w[f"{name}_bias"], over=over)

    def rows(x: Tree, name: str) -> Tree:
        return nn.row_linear(x, w[name], w[f"{name}_bias"], over=over)

    normal = nn.layer_norm(x, w["scale1"], w["shift1"])
    inputs = (columns(normal, name) for name in ("query", "key", "value"))
    x = x + rows(nn.attention(*inputs, heads=HEADS, over=over, causal=True), "mix")
    return x + rows(nn.gelu(columns(nn.layer_norm(x, w["scale2"], w["shift2"]), "up")), "down")


def training_step(model: Model, replicas: int = REPLICAS, **options: Any) -> shoal.Jitted:
    mesh = shoal.Mesh(**{"tensor" if model.is_tensor_parallel else "data": replicas})
    data, tensor, adam = mesh.group("data"), mesh.group("tensor"), nn.Adam(RATE)
    dims = {name: model.split_dim(name) for name in model.shapes()}
    layer = {name: shoal.shared() if d is None else shoal.split(d) for name, d in dims.items()}
    layouts = [layer] * model.layers

    def loss(weights: Tree, x: Tree, target: Tree) -> Tree:
        for w in weights:
            is_block = model.is_transformer
            x = _block(w, x, tensor) if is_block else np.tanh(x @ w["dense"] + w["dense_bias"])
        return shoal.all_reduce(np.mean(np.square(x - target)), "mean", over=data)

    @shoal.jit(
        replicas=replicas,
        inputs=(shoal.state(layouts), shoal.state(adam.marks(layouts)), shoal.split(0, data)),
        outputs=shoal.shared(),
        **options,
    )
    def step(weights: Tree, state: Tree, batch: Tree) -> Tree:
        value, gradients = shoal.value_and_grad(loss)(weights, *batch)
        return *adam.update(weights, gradients, state), value

    return step


def prepare(model: Model, variant: str) -> tuple[Callable[[], float], dict[str, Any]]:
    train = training_step(model, **({} if variant == "auto" else {"shard_state": int(variant)}))
    weights, *batch = model.data()
    state = nn.Adam().init(weights)
    start = time.perf_counter()
    program = train.compile(weights, state, batch)
    facts = {"compile_seconds": time.perf_counter() - start, "report": program.report}

    def step() -> float:
        nonlocal weights, state
        weights, state, loss = train(weights, state, batch)
        return float(loss)

    return step, facts
