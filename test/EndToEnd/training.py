"""Small training steps that run both traced and in plain NumPy, which is their reference."""

from dataclasses import dataclass
from itertools import pairwise

import ml_dtypes
import numpy as np
import shoal
from shoal._trace.trees import flatten

BF16 = np.dtype(ml_dtypes.bfloat16)
ROWS = 3


def make_weights(rng, widths, dtype=np.float32):
    weights = {}
    for n, shape in enumerate(pairwise(widths)):
        weights[f"w{n}"] = (rng.normal(size=shape) / shape[0] ** 0.5).astype(dtype)
        weights[f"b{n}"] = rng.normal(scale=0.1, size=shape[1]).astype(dtype)
    return weights


def gradients(weights, x, tied=False):
    """Of half the squared output of a tanh MLP. If tied, the first matrix is also the last."""
    wide = {name: w.astype(np.float32) for name, w in weights.items()}
    layers = range(sum(name.startswith("w") for name in weights))
    seen = [x]
    for n in layers:
        seen.append(np.tanh(seen[-1] @ wide[f"w{n}"] + wide[f"b{n}"]))
    found = {name: np.zeros(w.shape, np.float32) for name, w in weights.items()}
    slope = seen[-1]
    if tied:
        out = seen[-1] @ wide["w0"].T
        found["w0"], slope = out.T @ seen[-1], out @ wide["w0"]
    for n in reversed(layers):
        slope = slope * (1 - seen[n + 1] * seen[n + 1])
        own = seen[n].T @ slope
        found[f"w{n}"] = found["w0"] + own if tied and n == 0 else own
        found[f"b{n}"] = slope.sum(0)
        slope = slope @ wide[f"w{n}"].T
    return {name: found[name].astype(w.dtype) for name, w in weights.items()}


def adam_state(weights, frozen=()):
    """Half-precision weights get a master copy."""
    trained = {name: w for name, w in weights.items() if name not in frozen}
    zeros = {name: np.zeros(w.shape, np.float32) for name, w in trained.items()}
    masters = {name: w.astype(np.float32) for name, w in trained.items() if w.dtype == BF16}
    return {"weights": weights, "masters": masters, "m": zeros, "v": zeros, "t": np.float32(0)}


def adam(state, slopes, clip=None):
    slopes = {name: slopes[name].astype(np.float32) for name in state["m"]}
    if clip:
        norm = np.sqrt(sum((g * g).sum() for g in slopes.values()))
        slopes = {name: g * np.minimum(clip / norm, 1) for name, g in slopes.items()}
    t = state["t"] + 1
    new = {"weights": dict(state["weights"]), "masters": {}, "m": {}, "v": {}, "t": t}
    for name, g in slopes.items():
        m = new["m"][name] = 0.9 * state["m"][name] + 0.1 * g
        v = new["v"][name] = 0.99 * state["v"][name] + 0.01 * g * g
        old = state["masters"].get(name, state["weights"][name])
        w = old - 0.01 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.99**t)) + 1e-3)
        new["weights"][name] = w.astype(state["weights"][name].dtype)
        if name in state["masters"]:
            new["masters"][name] = w
    return new


@dataclass
class Training:
    """`step(state, x, mean)` is one replica's step; `mean` averages a tree over the replicas."""

    step: object
    state: dict
    x: np.ndarray

    def trace(self, over=shoal.ALL):
        def traced(state, x):
            return self.step(state, x, lambda tree: shoal.all_reduce(tree, "mean", over=over))

        inputs = {"state": shoal.state(shoal.shared())}
        return shoal.jit(traced, inputs=inputs, replicas=len(self.x)).lower(self.state, self.x)

    def run(self, tools, steps, *options):
        leaves = flatten(self.state)[0]
        done = tools.run(
            self.trace(), [*leaves, self.x], "--steps", steps, *options, results=len(leaves)
        )
        done.outputs = [got.view(x.dtype) for got, x in zip(done.outputs, leaves, strict=True)]
        return done


def adam_training(rng, weights, replicas, *, tied=False, frozen=(), clip=None):
    def step(state, x, mean):
        return adam(state, mean(gradients(state["weights"], x, tied)), clip)

    x = rng.normal(size=(replicas, ROWS, len(weights["w0"]))).astype(np.float32)
    return Training(step, adam_state(weights, frozen), x)


def adam_in_numpy(training, steps, *, tied=False, clip=None):
    state = training.state
    for _ in range(steps):
        each = [gradients(state["weights"], x, tied) for x in training.x]
        mean = {
            name: np.mean([own[name].astype(np.float32) for own in each], 0).astype(w.dtype)
            for name, w in state["weights"].items()
        }
        state = adam(state, mean, clip)
    return flatten(state)[0]


def count(report, op):
    return sum(call["times"] for call in report["calls"] if call["op"].endswith(op))
