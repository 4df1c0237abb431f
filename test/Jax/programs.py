"""JAX programs as their users write them. Each returns a function and arguments for `n` devices."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import PartitionSpec as P

from . import models
from .models import cross_entropy, mlp, sgd, updated
from .peer import mesh_of

PROGRAMS = {}
ALL, ROWS, COLUMNS = P(), P("i"), P(None, "i")


def program(function):
    PROGRAMS[function.__name__] = lambda n: function(n, models.Data())
    return function


def on(n, takes, gives, **keywords):
    return partial(jax.shard_map, mesh=mesh_of(i=n), in_specs=takes, out_specs=gives, **keywords)


def mean_loss(params, x, y):
    return lax.pmean(cross_entropy(mlp(params, x), y), "i")


def classification(n, data):
    return data.mlp(8, 16, 8), data.normal(3 * n, 8), data.integers(8, 3 * n)


def ring(n):
    return [(i, (i + 1) % n) for i in range(n)]


def varying(x):
    return lax.pcast(x, "i", to="varying")


@program
def mlp_sgd(n, data):
    @on(n, (ALL, ROWS, ROWS), ALL)
    def step(params, x, y):
        loss, grads = jax.value_and_grad(mean_loss)(params, x, y)
        return sgd(params, grads), loss

    return step, classification(n, data)


@program
def mlp_adam_outside(n, data):
    def step(params, state, x, y):
        loss, grads = on(n, (ALL, ROWS, ROWS), ALL)(jax.value_and_grad(mean_loss))(params, x, y)
        return *updated(models.adam(), params, state, grads), loss

    params, x, y = classification(n, data)
    return jax.jit(step, donate_argnums=(0, 1)), (params, models.adam().init(params), x, y)


@program
def grad_of_shard_map(n, data):
    @on(n, (ALL, ROWS, ROWS), ROWS)
    def losses(params, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(mlp(params, x), y)

    return jax.value_and_grad(lambda *args: losses(*args).mean()), classification(n, data)


@program
def pmap_momentum(n, data):
    optimizer = optax.sgd(0.1, momentum=0.9, nesterov=True)

    @partial(jax.pmap, axis_name="i", donate_argnums=(0, 1))
    def step(params, state, x, y):
        loss, grads = jax.value_and_grad(lambda w: cross_entropy(mlp(w, x), y))(params)
        return *updated(optimizer, params, state, lax.pmean(grads, "i")), loss

    params = data.mlp(8, 16, 8)
    copies = jax.tree.map(lambda x: np.stack([x] * n), (params, optimizer.init(params)))
    return step, (*copies, data.normal(n, 3, 8), data.integers(8, n, 3))


@program
def pmap_axes(n, data):
    def apply(w, x):
        y = jnp.tanh(x @ w)
        return y / lax.pmax(y.max(), "i"), lax.psum(y, "i")

    return jax.pmap(apply, "i", in_axes=(None, 1), out_axes=(1, None)), (
        data.weight(4, 5),
        data.normal(3, n, 4),
    )


@program
def adamw_clipped_on_a_schedule(n, data):
    rate = optax.warmup_cosine_decay_schedule(1e-3, 1e-2, 2, 10)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(rate, eps=1e-3))

    @on(n, (ALL, ALL, P(None, "i"), P(None, "i")), ALL)
    def steps(params, state, xs, ys):
        def step(carry, batch):
            loss, grads = jax.value_and_grad(mean_loss)(carry[0], *batch)
            return updated(optimizer, *carry, grads), loss

        return lax.scan(step, (params, state), (xs, ys))

    params = data.mlp(8, 16, 8)
    return steps, (params, optimizer.init(params), data.normal(4, n, 8), data.integers(8, 4, n))


@program
def microbatches_outside(n, data):
    gradient = on(n, (ALL, ROWS, ROWS), ALL)(jax.grad(mean_loss))

    def step(params, xs, ys):
        def add(total, batch):
            return jax.tree.map(jnp.add, total, gradient(params, *batch)), None

        return sgd(params, lax.scan(add, jax.tree.map(jnp.zeros_like, params), (xs, ys))[0])

    return step, (data.mlp(8, 16, 8), data.normal(3, 2 * n, 8), data.integers(8, 3, 2 * n))


@program
def cnn(n, data):
    def loss(w, x, y):
        layout = ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, w["first"], (1, 1), "SAME", dimension_numbers=layout)
        x = lax.reduce_window(jax.nn.relu(x), -jnp.inf, lax.max, *[(1, 2, 2, 1)] * 2, "VALID")
        x = lax.conv_general_dilated(x, w["second"], (2, 2), "SAME", dimension_numbers=layout)
        return lax.pmean(cross_entropy(jnp.tanh(x).mean((1, 2)) @ w["head"], y), "i")

    w = {"first": data.weight(3, 3, 2, 4), "second": data.weight(3, 3, 4, 6) / 4}
    args = w | {"head": data.weight(6, 5)}, data.normal(2 * n, 8, 8, 2), data.integers(5, 2 * n)
    return on(n, (ALL, ROWS, ROWS), ALL)(jax.value_and_grad(loss)), args


@program
def resnet_with_synchronized_batch_norm(n, data):
    def loss(w, x):
        y = lax.conv_general_dilated(x, w["depthwise"], (1, 1), "SAME", feature_group_count=4)
        mean = lax.pmean(y.mean((0, 2, 3), keepdims=True), "i")
        variance = lax.pmean(jnp.square(y - mean).mean((0, 2, 3), keepdims=True), "i")
        y = lax.conv(jax.nn.silu((y - mean) * lax.rsqrt(variance + 1e-5)), w["mix"], (1, 1), "SAME")
        pooled = lax.reduce_window(x + y, 0.0, lax.add, (1, 1, 3, 3), (1, 1, 2, 2), "SAME") / 9
        return lax.pmean(jnp.square(pooled).mean(), "i"), (mean, variance)

    w = {"depthwise": data.weight(4, 1, 3, 3), "mix": data.weight(4, 4, 1, 1)}
    return on(n, (ALL, ROWS), ALL)(jax.grad(loss, has_aux=True)), (w, data.normal(2 * n, 4, 6, 6))


@program
def transformer_with_dropout_and_checkpoints(n, data):
    loss = partial(models.transformer_loss, layer=jax.checkpoint(models.block))

    @on(n, (ALL, ALL, ALL, ROWS), ALL)
    def step(params, state, key, tokens):
        key, now = jax.random.split(key)
        own = jax.random.fold_in(now, lax.axis_index("i"))
        value, grads = jax.value_and_grad(lambda w: lax.pmean(loss(w, tokens, own), "i"))(params)
        return *updated(models.adam(), params, state, grads), key, value

    params = data.transformer(vocabulary=24, length=6, width=8, layers=2)
    args = params, models.adam().init(params), jax.random.key(1), data.integers(24, 2 * n, 7)
    return jax.jit(step, donate_argnums=(0, 1, 2)), args


@program
def scanned_layers(n, data):
    def loss(blocks, x):
        y, _ = lax.scan(jax.checkpoint(lambda x, w: (models.block(w, x), None)), x, blocks)
        return lax.pmean(jnp.square(y).mean(), "i")

    return on(n, (ALL, ROWS), ALL)(jax.grad(loss)), (data.block(8, 3), data.normal(n, 4, 8))


@program
def tensor_and_data_parallel(n, data):
    specs = {"up": P(None, "model"), "down": P("model")}

    @partial(
        jax.shard_map,
        mesh=mesh_of(data=n // 2, model=2),
        in_specs=(specs, P("data")),
        out_specs=(specs, ALL),
    )
    def step(w, x):
        def loss(w):
            y = lax.psum(jax.nn.gelu(x @ w["up"], approximate=False) @ w["down"], "model")
            return lax.pmean(jnp.square(y - x).mean(), "data")

        value, grads = jax.value_and_grad(loss)(w)
        return sgd(w, grads), value

    w = {"up": data.weight(6, 16), "down": data.weight(16, 6)}
    return jax.jit(step, donate_argnums=0), (w, data.normal(2 * n, 6))


@program
def vocabulary_parallel(n, data):
    @partial(
        jax.shard_map,
        mesh=mesh_of(model=2, data=n // 2),
        in_specs=(P("model"), P("data"), P("data")),
        out_specs=(ALL, P("model")),
    )
    @jax.value_and_grad
    def step(table, tokens, labels):
        first = lax.axis_index("model") * len(table)
        own = (tokens >= first) & (tokens < first + len(table))
        x = lax.psum(jnp.where(own[:, None], table[tokens - first], 0), "model")
        logits = x @ table.T
        logits -= lax.pmax(lax.stop_gradient(logits).max(1, keepdims=True), "model")
        target = (logits * jax.nn.one_hot(labels - first, len(table))).sum(1)
        total, target = lax.psum((jnp.exp(logits).sum(1), target), "model")
        return lax.pmean((jnp.log(total) - target).mean(), "data")

    return step, (data.normal(40, 6), data.integers(40, 4 * n), data.integers(40, 4 * n))


@program
def sequence_parallel(n, data):
    def loss(w, x):
        whole = lax.all_gather(models.layer_norm(x), "i", axis=1, tiled=True)
        y = lax.psum_scatter(jnp.tanh(whole @ w[0]) @ w[1], "i", scatter_dimension=1, tiled=True)
        return lax.psum(jnp.square(x + y).sum(), "i")

    args = (data.weight(6, 2 * n), data.weight(2 * n, 6)), data.normal(2, 3 * n, 6)
    specs = ((COLUMNS, ROWS), COLUMNS)
    return on(n, specs, specs)(jax.grad(loss, (0, 1))), args


@program
def experts(n, data):
    def loss(w, x):
        gates, chosen = lax.top_k(jax.nn.softmax(x @ w["router"]), 2)
        wanted = jax.nn.one_hot(chosen.ravel(), n, dtype=int)
        slots = ((jnp.cumsum(wanted, 0) - 1) * wanted).sum(1)
        # A token that finds its expert full is dropped.
        sent = jnp.zeros((n, 3, 6)).at[chosen.ravel(), slots].set(x.repeat(2, 0), mode="drop")
        y = jnp.tanh(lax.all_to_all(sent, "i", 0, 0) @ w["expert"][0])
        y = lax.all_to_all(y, "i", 0, 0).at[chosen.ravel(), slots].get(mode="fill", fill_value=0)
        mixed = (y.reshape(-1, 2, 6) * gates[..., None]).sum(1)
        return lax.pmean(jnp.square(mixed - x).mean(), "i")

    specs = {"router": ALL, "expert": ROWS}
    w = {"router": data.weight(6, n), "expert": data.weight(n, 6, 6)}
    return on(n, (specs, ROWS), (ALL, specs))(jax.value_and_grad(loss)), (w, data.normal(5 * n, 6))


@program
def attention_with_all_to_all(n, data):
    @on(n, COLUMNS, COLUMNS)
    def attend(*qkv):
        by_head = (lax.all_to_all(x, "i", 2, 1, tiled=True) for x in qkv)
        return lax.all_to_all(models.attention(*by_head), "i", 1, 2, tiled=True)

    return attend, tuple(data.normal(3, 2, 2 * n, n, 4))


@program
def ring_attention(n, data):
    def attend(q, k, v):
        def visit(carry, iteration):
            k, v, top, total, out = carry
            rows = lax.axis_index("i") * len(q) + jnp.arange(len(q))
            columns = (lax.axis_index("i") - iteration) % n * len(q) + jnp.arange(len(q))
            scores = jnp.where(rows[:, None] >= columns, q @ k.T / 2, -1e30)
            new_top = jnp.maximum(top, scores.max(1, keepdims=True))
            weights, decay = jnp.exp(scores - new_top), jnp.exp(top - new_top)
            total, out = total * decay + weights.sum(1, keepdims=True), out * decay + weights @ v
            return (*lax.ppermute((k, v), "i", ring(n)), new_top, total, out), None

        start = jnp.full_like(q[:, :1], -1e30), jnp.zeros_like(q[:, :1]), jnp.zeros_like(q)
        (*_, total, out), _ = lax.scan(visit, (k, v, *start), jnp.arange(n))
        return out / total

    def with_gradients(*qkv):
        out, pull = jax.vjp(attend, *qkv)
        return out, pull(jnp.cos(out))

    return on(n, ROWS, ROWS)(with_gradients), tuple(data.normal(3, 3 * n, 4))


@program
def pipeline(n, data):
    def loss(w, batches):
        stage = lax.axis_index("i")

        def tick(x, time):
            x = jnp.where(stage == 0, batches[jnp.minimum(time, len(batches) - 1)], x)
            y = x + jnp.tanh(x @ w[0])
            return lax.ppermute(y, "i", ring(n)[:-1]), y

        _, ys = lax.scan(
            tick, varying(jnp.zeros_like(batches[0])), jnp.arange(len(batches) + n - 1)
        )
        return lax.psum(jnp.where(stage == n - 1, jnp.square(ys[n - 1 :]).mean(), 0), "i")

    args = data.weight(n, 6, 6) / 2, data.normal(3, 2, 6)
    return on(n, (ROWS, ALL), (ALL, ROWS))(jax.value_and_grad(loss)), args


def gathered_loss(params, x, y):
    return mean_loss(jax.tree.map(lambda w: lax.all_gather(w, "i", tiled=True), params), x, y)


@program
def fsdp_by_hand(n, data):
    params, x, y = classification(n, data)
    state = models.adam().init(params)
    specs = ROWS, jax.tree.map(lambda x: ROWS if x.ndim else ALL, state)

    @on(n, (*specs, ROWS, ROWS), specs)
    def step(params, state, x, y):
        return updated(
            models.adam(), params, state, jax.grad(jax.remat(gathered_loss))(params, x, y)
        )

    return jax.jit(step, donate_argnums=(0, 1)), (params, state, x, y)


@program
def fsdp_with_the_update_outside(n, data):
    optimizer = optax.chain(optax.clip_by_global_norm(0.1), models.adam())

    def step(params, state, x, y):
        return updated(
            optimizer, params, state, jax.grad(on(n, ROWS, ALL)(gathered_loss))(params, x, y)
        )

    params, x, y = classification(n, data)
    return jax.jit(step, donate_argnums=(0, 1)), (params, optimizer.init(params), x, y)


@program
def overlapped_matmul(n, data):
    @on(n, (ROWS, COLUMNS), COLUMNS)
    def multiply(x, w):
        def visit(iteration, carry):
            x, out = carry
            row = (lax.axis_index("i") - iteration) % n * len(x)
            return lax.ppermute(x, "i", ring(n)), lax.dynamic_update_slice(out, x @ w, (row, 0))

        return lax.fori_loop(0, n, visit, (x, varying(jnp.zeros((n * len(x), w.shape[1])))))[1]

    return multiply, (data.normal(3 * n, 5), data.normal(5, 2 * n))


@program
def matmul_on_a_grid(n, data):
    mesh = jax.make_mesh((2, n // 2), ("x", "y"), devices=jax.devices()[:n])

    @jax.shard_map(mesh=mesh, in_specs=(P("x", "y"), P("y")), out_specs=P(("x", "y")))
    def multiply(a, b):
        return lax.psum_scatter(a @ b, "y", tiled=True)

    a = jax.device_put(data.normal(2 * n, 3 * n), jax.NamedSharding(mesh, P("x", "y")))
    return multiply, (a, jax.device_put(data.normal(3 * n, 5), jax.NamedSharding(mesh, P("y"))))


@program
def lstm(n, data):
    def loss(w, xs):
        def cell(carry, x):
            i, f, o, g = jnp.split(jnp.concatenate([carry[0], x], 1) @ w, 4, 1)
            c = jax.nn.sigmoid(f) * carry[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (h := jax.nn.sigmoid(o) * jnp.tanh(c), c), h

        _, hs = lax.scan(cell, (jnp.zeros_like(xs[0]),) * 2, xs)
        return lax.pmean(optax.huber_loss(hs[:-1], xs[1:]).mean(), "i")

    args = data.weight(8, 16), data.normal(5, 2 * n, 4)
    return on(n, (ALL, COLUMNS), ALL)(jax.value_and_grad(loss)), args


@program
def greedy_decoding_with_a_cache(n, data):
    @on(n, (ALL, COLUMNS, ROWS, ALL), ALL)
    def decode(table, qkv, out, token):
        def step(carry, place):
            token, cache = carry
            q, k, v = jnp.einsum("d,phdf->phf", table[token], qkv)
            cache = cache.at[:, place].set(jnp.stack([k, v]))
            scores = jnp.einsum("hf,thf->ht", q, cache[0])
            weights = jax.nn.softmax(scores, where=jnp.arange(6) <= place)
            x = lax.psum(jnp.einsum("ht,thf,hfd->d", weights, cache[1], out), "i")
            return (token := jnp.argmax(table @ x), cache), (token, x)

        return lax.scan(step, (token, varying(jnp.zeros((2, 6, 1, 4)))), jnp.arange(6))[1]

    return decode, (data.normal(20, 8), data.weight(3, n, 8, 4), data.weight(n, 4, 8), np.int32(3))


@program
def variational_autoencoder(n, data):
    def loss(w, keys, x):
        mean, log_variance = jnp.split(mlp(w["encoder"], x), 2, 1)
        z = mean + jnp.exp(log_variance / 2) * jax.random.normal(keys[0], mean.shape)
        error = optax.sigmoid_binary_cross_entropy(mlp(w["decoder"], z), x > 0).sum()
        return lax.pmean(error + (jnp.expm1(log_variance) + mean**2 - log_variance).sum() / 2, "i")

    w = {"encoder": data.mlp(6, 8, 4), "decoder": data.mlp(2, 8, 6)}
    args = w, jax.random.split(jax.random.key(2), n), data.normal(3 * n, 6)
    return on(n, (ALL, ROWS, ROWS), ALL)(jax.value_and_grad(loss)), args


@program
def contrastive_loss(n, data):
    def loss(w, a, b):
        a, b = (y / jnp.linalg.norm(y, axis=1, keepdims=True) for y in (a @ w[0], b @ w[1]))
        labels = lax.axis_index("i") * len(a) + jnp.arange(len(a))
        return lax.pmean(cross_entropy(5 * a @ lax.all_gather(b, "i", tiled=True).T, labels), "i")

    args = data.weight(2, 6, 4), data.normal(2 * n, 6), data.normal(2 * n, 6)
    return on(n, (ALL, ROWS, ROWS), ALL)(jax.value_and_grad(loss)), args


@program
def private_gradients(n, data):
    @on(n, (ALL, ROWS, ROWS), ALL)
    def clipped(params, x, y):
        each = jax.vmap(jax.grad(lambda w, x, y: cross_entropy(mlp(w, x), y)), (None, 0, 0))
        return lax.psum(optax.per_example_global_norm_clip(each(varying(params), x, y), 2.0), "i")

    return clipped, classification(n, data)


@program
def conjugate_gradients(n, data):
    @on(n, ROWS, (ROWS, ALL))
    def solve(a, b):
        def dot(x, y):
            return lax.psum(x @ y, "i")

        def step(carry):
            x, r, p, trip_count = carry
            ap = a @ lax.all_gather(p, "i", tiled=True)
            size = dot(r, r) / dot(p, ap)
            new = r - size * ap
            return x + size * p, new, new + dot(new, new) / dot(r, r) * p, trip_count + 1

        x, _, _, trip_count = lax.while_loop(
            lambda c: dot(c[1], c[1]) > 1e-4, step, (0 * b, b, b, 0)
        )
        return x, trip_count

    root = data.weight(3 * n, 3 * n)
    return solve, (root @ root.T + 2 * np.eye(3 * n, dtype=np.float32), data.normal(3 * n))


@program
def heat_with_halos(n, data):
    mesh = mesh_of(x=n // 2, y=2)

    @jax.shard_map(mesh=mesh, in_specs=(P("x", "y"), ALL), out_specs=P("x", "y"))
    def diffuse(u, trip_count):
        def neighbours(u, name):
            pairs = ring(mesh.shape[name])
            above = lax.ppermute(u[-1:], name, pairs)
            below = lax.ppermute(u[:1], name, [pair[::-1] for pair in pairs])
            return jnp.concatenate([above, u[:-1]]) + jnp.concatenate([u[1:], below])

        return lax.fori_loop(
            0, trip_count, lambda _, u: (u + neighbours(u, "x") + neighbours(u.T, "y").T) / 5, u
        )

    return diffuse, (data.normal(2 * n, 6), 3)


@program
def k_means(n, data):
    @on(n, (ALL, ROWS), (ALL, ROWS))
    def step(centres, x):
        nearest = jnp.square(x[:, None] - centres).sum(-1).argmin(1)
        sums = lax.psum(jax.ops.segment_sum(x, nearest, len(centres)), "i")
        counts = lax.psum(jnp.bincount(nearest, length=len(centres)), "i")
        return jnp.where(counts[:, None] > 0, sums / counts[:, None], centres), nearest

    return step, (data.normal(5, 3), data.normal(10 * n, 3))


@program
def nearest_neighbours(n, data):
    @on(n, (ROWS, ALL), ALL)
    def search(table, queries):
        scores, places = lax.top_k(queries @ table.T, 3)
        found = scores, places + lax.axis_index("i") * len(table)
        scores, places = (lax.all_gather(x, "i", axis=1, tiled=True, to="invarying") for x in found)
        best = jnp.argsort(scores, descending=True)[:, :3]
        return jnp.take_along_axis(scores, best, 1), jnp.take_along_axis(places, best, 1)

    return search, (data.normal(7 * n, 4), data.normal(2, 4))


@program
def branches_by_device(n, data):
    @on(n, ROWS, ROWS)
    def apply(x):
        y = lax.switch(lax.axis_index("i") % 3, [jnp.sin, jnp.abs, lambda x: x[::-1]], x)
        return lax.cond(lax.psum(y.sum(), "i") > 0, lambda: y - lax.pmin(y, "i"), lambda: 2 * y)

    return apply, (data.normal(3 * n, 2) + 1,)


@program
def groups_of_devices(n, data):
    halves = np.arange(n)[::-1].reshape(-1, 2).T.tolist()

    @on(n, ROWS, ROWS, check_vma=False)
    def exchange(x):
        ragged = lax.psum(x, "i", axis_index_groups=[[0], list(range(1, n))])
        joined = lax.all_gather(x, "i", axis_index_groups=halves)
        return ragged, joined, lax.pshuffle(x, "i", np.roll(range(n), 1).tolist())

    return exchange, (data.normal(2 * n, 3),)


@program
def rows_then_columns(n, data):
    def transform(x):
        by_rows = on(n, ROWS, ROWS)(partial(jnp.cumsum, axis=1))(x)
        return on(n, COLUMNS, COLUMNS)(partial(jnp.sort, axis=0))(jnp.tanh(by_rows)).T

    return transform, (data.normal(2 * n, 3 * n),)
