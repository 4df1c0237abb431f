"""Times a data-parallel training step of one transformer on 2 replicas, by three routes.

The same source is traced by Shoal, imported with `shoal.from_jax`, and run by JAX on 2 CPU devices.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import shoal

VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS, BATCH = 2048, 128, 256, 4, 2, 8
ROUNDS = 9


def loss(xp: Any, w: Any, tokens: Any) -> Any:
    """`xp` is `numpy` or `jax.numpy`."""

    def normalized(x: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)

    def shifted(x: Any) -> Any:
        return x - x.max(-1, keepdims=True)

    x = w["tokens"][tokens[:, :-1]]
    for layer in w["layers"]:
        parts = xp.split(normalized(x) @ layer["qkv"], 3, axis=-1)
        q, k, v = (part.reshape(-1, LENGTH, HEADS, WIDTH // HEADS) for part in parts)
        scores = xp.einsum("bqhd,bkhd->bhqk", q, k) / 8
        weights = xp.exp(shifted(xp.where(np.tri(LENGTH, dtype=bool), scores, -1e9)))
        mixed = xp.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)
        x = x + mixed.reshape(x.shape) @ layer["out"]
        h = normalized(x) @ layer["up"]
        x = x + (h / 2 * (1 + xp.tanh(0.8 * (h + 0.044715 * h * h * h)))) @ layer["down"]
    logits = shifted(normalized(x) @ w["tokens"].T)
    picked = xp.take_along_axis(logits, tokens[:, 1:, None], axis=-1)
    return (xp.log(xp.exp(logits).sum(-1, keepdims=True)) - picked).mean()


def descended(w: Any, value: Any, grads: Any) -> tuple[Any, Any]:
    return jax.tree.map(lambda w, g: w - 0.01 * g, w, grads), value


def traced_step(w: Any, tokens: Any) -> tuple[Any, Any]:
    mean_loss = shoal.value_and_grad(lambda w: shoal.all_reduce(loss(np, w, tokens), "mean"))
    return descended(w, *mean_loss(w))


def jax_step(w: Any, tokens: Any) -> tuple[Any, Any]:
    mean_loss = jax.value_and_grad(lambda w: jax.lax.pmean(loss(jax.numpy, w, tokens), "data"))
    return descended(w, *mean_loss(w))


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    rng = np.random.default_rng(0)
    shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}

    def weight(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32) / 32

    layers = [
        {name: weight(a * WIDTH, b * WIDTH) for name, (a, b) in shapes.items()}
        for _ in range(LAYERS)
    ]
    start = {"layers": layers, "tokens": weight(VOCABULARY, WIDTH)}
    tokens = rng.integers(VOCABULARY, size=(BATCH, LENGTH + 1), dtype=np.int32)
    mesh = jax.sharding.Mesh(jax.devices(), ("data",))
    mapped = jax.shard_map(
        jax_step, mesh=mesh, in_specs=(jax.P(), jax.P("data")), out_specs=jax.P()
    )
    marks = {"inputs": [shoal.state(shoal.shared()), shoal.split()], "outputs": shoal.shared()}
    steps: dict[str, Callable[..., Any]] = {
        "shoal.jit": shoal.jit(traced_step, replicas=2, **marks),
        "shoal.from_jax": shoal.from_jax(mapped, start, tokens, donate_argnums=0),
        "JAX": jax.jit(mapped, donate_argnums=0),
    }

    weights, times = dict.fromkeys(steps, start), {name: list[float]() for name in steps}
    for _ in range(2 + ROUNDS):
        losses = []
        for name, step in steps.items():
            before = time.perf_counter()
            weights[name], value = jax.block_until_ready(step(weights[name], tokens))
            times[name].append(time.perf_counter() - before)
            losses.append(float(value))
        np.testing.assert_allclose(losses, losses[-1], rtol=1e-4)
    medians = {name: statistics.median(found[2:]) for name, found in times.items()}
    print(f"{'':15}{'ms a step':>10}{'this / shoal.jit':>18}")
    for name, median in medians.items():
        print(f"{name:15}{median * 1e3:10.1f}{median / medians['shoal.jit']:18.2f}")


if __name__ == "__main__":
    main()
