"""Layers and data for the programs, in plain JAX."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax


class Data:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def weight(self, *shape):
        return self.normal(*shape) / np.float32(np.sqrt(shape[-2]))

    def integers(self, high, *shape):
        return self.rng.integers(high, size=shape, dtype=np.int32)

    def mlp(self, *widths):
        return [{"w": self.weight(a, b), "b": self.normal(b) / 10} for a, b in pairwise(widths)]

    def block(self, width, *layers):
        shapes = {"qkv": (width, 3 * width), "out": (width, width)}
        shapes |= {"up": (width, 4 * width), "down": (4 * width, width)}
        weights = {name: self.weight(*layers, *shape) for name, shape in shapes.items()}
        return weights | {"gain": 1 + self.normal(*layers, width) / 10}

    def transformer(self, vocabulary, length, width, layers):
        return {
            "tokens": self.normal(vocabulary, width) / 4,
            "places": self.normal(length, width) / 4,
            "blocks": [self.block(width) for _ in range(layers)],
        }


def mlp(params, x):
    for layer in params[:-1]:
        x = jax.nn.relu(x @ layer["w"] + layer["b"])
    return x @ params[-1]["w"] + params[-1]["b"]


def cross_entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def layer_norm(x, gain=1):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gain


def dropout(x, key):
    return x if key is None else jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x / 0.9, 0)


def attention(q, k, v):
    """Causal, on arrays of batch, place, head and feature."""
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    mask = jnp.tril(jnp.ones(scores.shape[-2:], bool))
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(jnp.where(mask, scores, -1e30)), v)


def block(w, x, key=None, heads=2):
    qkv = jnp.split(layer_norm(x, w["gain"]) @ w["qkv"], 3, axis=-1)
    mixed = attention(*(y.reshape(*x.shape[:2], heads, -1) for y in qkv))
    x += dropout(mixed.reshape(x.shape) @ w["out"], key)
    return x + jax.nn.gelu(layer_norm(x) @ w["up"]) @ w["down"]


def transformer_loss(params, tokens, key=None, layer=block):
    x = params["tokens"][tokens[:, :-1]] + params["places"]
    for number, w in enumerate(params["blocks"]):
        x = layer(w, x, None if key is None else jax.random.fold_in(key, number))
    return cross_entropy(layer_norm(x) @ params["tokens"].T, tokens[:, 1:])


def sgd(params, grads, rate=0.1):
    return jax.tree.map(lambda w, g: w - rate * g, params, grads)


def adam():
    """With the default `eps`, a gradient near zero would turn rounding into a whole step."""
    return optax.adam(1e-2, eps=1e-3)


def updated(optimizer, params, state, grads):
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state
