"""A language model of one transformer block in every layout, and in JAX and PyTorch."""

import numpy as np
import shoal
from shoal import nn

# Neither 2 nor 3 divides the vocabulary or the sequence.
VOCABULARY, SEQUENCE, BATCH, WIDTH, HEADS, SMOOTHING = 23, 7, 6, 24, 6, 0.1
# Each weight's shape, and the dimension that 1-D tensor parallelism splits.
WEIGHTS = {
    "table": ((VOCABULARY, WIDTH), 0),
    **{f"{name}{n}": ((WIDTH,), None) for n in (1, 2) for name in ("scale", "shift")},
    **dict.fromkeys(("query", "key", "value"), ((WIDTH, WIDTH), 1)),
    "mix": ((WIDTH, WIDTH), 0),
    "up": ((WIDTH, 4 * WIDTH), 1),
    "up_bias": ((4 * WIDTH,), 0),
    "down": ((4 * WIDTH, WIDTH), 0),
    "down_bias": ((WIDTH,), None),
}


def example():
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal("scale" in name, 0.2, shape).astype(np.float32)
        for name, (shape, _) in WEIGHTS.items()
    }
    return weights, *rng.integers(VOCABULARY, size=(2, BATCH, SEQUENCE))


def block(w, x, over, sequence=None):
    split = {"over": over, "sequence": sequence}
    normal = nn.layer_norm(x, w["scale1"], w["shift1"])
    inputs = (nn.column_linear(normal, w[name], **split) for name in ("query", "key", "value"))
    x += nn.row_linear(
        nn.attention(*inputs, heads=HEADS, over=over, causal=True), w["mix"], **split
    )
    up = nn.column_linear(
        nn.layer_norm(x, w["scale2"], w["shift2"]), w["up"], w["up_bias"], **split
    )
    return x + nn.row_linear(nn.gelu(up), w["down"], w["down_bias"], **split)


def layouts_in_1d(over):
    return {
        name: shoal.shared() if dim is None else shoal.split(dim, over, size=shape[dim])
        for name, (shape, dim) in WEIGHTS.items()
    }


def _in_1d(mesh, sequence):
    over = mesh.group("tensor")

    def logits(w, ids):
        x = nn.embedding(ids, w["table"], vocabulary=VOCABULARY, over=over, sequence=sequence)
        x = block(w, x, over, sequence)
        return nn.column_linear(x, w["table"].T, over=over, sequence=sequence)

    return logits, layouts_in_1d(over), mesh.group("data"), over


def _in_2d(mesh):
    rows, columns = mesh.group("rows"), mesh.group("columns")

    def norm(w, x, n):
        return nn.layer_norm(x, w[f"scale{n}"], w[f"shift{n}"], over=rows, width=WIDTH)

    def logits(w, ids):
        chosen = shoal.slice(ids[..., None] == np.arange(VOCABULARY), dim=-1, over=rows)
        x = nn.summa_ab(chosen.astype(np.float32), w["table"], mesh)
        normal = norm(w, x, 1)
        inputs = (nn.summa_ab(normal, w[name], mesh) for name in ("query", "key", "value"))
        x += nn.summa_ab(nn.attention(*inputs, heads=HEADS, over=rows, causal=True), w["mix"], mesh)
        up = nn.summa_ab(norm(w, x, 2), w["up"], mesh) + w["up_bias"]
        x += nn.summa_ab(nn.gelu(up), w["down"], mesh) + w["down_bias"]
        return nn.summa_abt(x, w["table"], mesh)

    layouts = {
        name: shoal.split(-1, rows)
        if len(shape) == 1
        else shoal.split(0, columns, size=shape[0]) | shoal.split(1, rows)
        for name, (shape, _) in WEIGHTS.items()
    }
    return logits, layouts, mesh.group("data", "columns"), rows


def with_shoal(layout, data, tensor, **options):
    mesh = shoal.Mesh(data=data, tensor=tensor)
    logits, layouts, batch, words = (
        _in_2d(mesh)
        if layout == "2-D"
        else _in_1d(mesh, SEQUENCE if layout == "sequence" else None)
    )

    def loss(w, ids, targets):
        losses = nn.cross_entropy(
            logits(w, ids), targets, vocabulary=VOCABULARY, over=words, smoothing=SMOOTHING
        )
        return shoal.all_reduce(losses.mean(), "mean", over=batch)

    return shoal.jit(
        lambda w, ids, targets: shoal.value_and_grad(loss)(w, ids, targets),
        replicas=mesh.replicas,
        inputs=(layouts, shoal.split(0, batch), shoal.split(0, batch)),
        outputs=(shoal.shared(), layouts),
        **options,
    )(*example())


def _whole_logits(w, ids, norm, attend, gelu):
    x = w["table"][ids]
    normal = norm(x, w["scale1"], w["shift1"])
    inputs = [
        (normal @ w[n]).reshape(BATCH, SEQUENCE, HEADS, -1) for n in ("query", "key", "value")
    ]
    x = x + attend(*inputs).reshape(x.shape) @ w["mix"]
    up = norm(x, w["scale2"], w["shift2"]) @ w["up"] + w["up_bias"]
    return (x + gelu(up) @ w["down"] + w["down_bias"]) @ w["table"].T


def with_jax():
    import jax
    import optax

    def loss(w, ids, targets):
        logits = _whole_logits(
            w,
            ids,
            lambda x, scale, shift: jax.nn.standardize(x, epsilon=1e-5) * scale + shift,
            lambda *inputs: jax.nn.dot_product_attention(*inputs, is_causal=True),
            jax.nn.gelu,
        )
        labels = optax.smooth_labels(jax.nn.one_hot(targets, VOCABULARY), SMOOTHING)
        return optax.softmax_cross_entropy(logits, labels).mean()

    return jax.jit(jax.value_and_grad(loss))(*example())


def with_torch():
    import torch
    from torch.nn import functional

    def attend(*inputs):
        by_head = (x.transpose(1, 2) for x in inputs)
        return functional.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

    weights, ids, targets = example()
    w = {name: torch.tensor(x, dtype=float, requires_grad=True) for name, x in weights.items()}
    logits = _whole_logits(
        w,
        torch.tensor(ids),
        lambda x, scale, shift: functional.layer_norm(x, [WIDTH], scale, shift),
        attend,
        lambda x: functional.gelu(x, approximate="tanh"),
    )
    loss = functional.cross_entropy(logits.mT, torch.tensor(targets), label_smoothing=SMOOTHING)
    loss.backward()
    return loss.item(), {name: x.grad.numpy() for name, x in w.items()}


def assert_agree(found, expected):
    """Each tensor is within 1e-5 of its largest element."""
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5)
    for name in WEIGHTS:
        slope = np.asarray(expected[1][name])
        np.testing.assert_allclose(
            found[1][name], slope, rtol=0, atol=1e-5 * np.abs(slope).max(), err_msg=name
        )
