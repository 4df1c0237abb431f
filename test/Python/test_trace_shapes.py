"""Indexing, rearranging and joining, against NumPy."""

import numpy as np
import shoal

from .numpy_peer import DTYPES, Case, check, check_each, pick, random_shape, sample


def numbered(shape, dtype="int32"):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def random_index(rng, shape):
    """Returns the items of an index, and the positions of those that may be traced."""
    items, common = [], random_shape(rng, 1, 2)
    for size in shape:
        bound = lambda: pick(rng, [None, int(rng.integers(-5, 6))])  # noqa: E731
        choices = [
            slice(bound(), bound(), pick(rng, [None, 2, 3, -1, -2])),
            slice(None, None, pick(rng, [None, -1, 2])),
            int(rng.integers(-size, size)),
            rng.integers(-size, size, common[rng.integers(len(common)) :]),
        ]
        items.append(pick(rng, choices))
    first = rng.integers(len(items) + 1)
    if rng.random() < 0.4:
        last = rng.integers(first, len(items) + 1)
        items[first:last] = [...]
    elif rng.random() < 0.3:
        del items[first:]
    for _ in range(rng.integers(3)):
        items.insert(rng.integers(len(items) + 1), None)
    return items, [
        n for n, i in enumerate(items) if isinstance(i, int | np.ndarray) and rng.random() < 0.6
    ]


def test_random_indices(rng):
    def case(shape):
        items, traced = random_index(rng, shape)

        def index(x, *given):
            passed = dict(zip(traced, given, strict=True))
            return x[tuple(passed.get(n, item) for n, item in enumerate(items))]

        return Case((shape, items, traced), index, (numbered(shape), *(items[n] for n in traced)))

    check([case(random_shape(rng, 0, 4)) for _ in range(120)])


def test_indexing_forms():
    mask = np.array([[True, False, True], [False, False, True]])
    check_each(
        [
            lambda x, i: [x[mask], x[:, [True, False, True]], x[[1, 0], :, [3, 1]], x[[]]],
            lambda x, i: [x[[i[0], 0]], x[:, i, ..., i], x[i.astype(np.uint8) % 2], *x],
            lambda x, i: [
                np.take(x, i),
                x.take(i, -1),
                np.take(x, 1, 1),
                np.take(x, [[0], [2]], 1),
            ],
            lambda x, i: [np.take(x, i * 9, 2, mode="wrap"), np.take(x, i * 9, 2, mode="clip")],
            lambda x, i: [
                np.take_along_axis(x, i[None, :, None], 1),
                np.take_along_axis(x, i, None),
            ],
            lambda x, i: np.take_along_axis(x[:1], x % 3, axis=1),
            lambda x, i: [np.repeat(x, 2, 1), x.repeat([1, 3], 0), np.repeat(i, 2)],
        ],
        numbered((2, 3, 4)),
        np.array([1, -1, 0]),
    )


def test_a_traced_index_out_of_range_reads_the_nearest_element():
    look_up = lambda x, i: [x[i], x[i[0]], x[i[1]]]  # noqa: E731
    expected = lambda x, i: [x[[2, 0]], x[2], x[0]]  # noqa: E731
    check([Case("clamped", look_up, (numbered((3, 2)), np.array([7, -9])), expected)])


def test_scatter_add_matches_add_at(rng):
    def case(shape):
        axis = int(rng.integers(-len(shape), len(shape)))
        x = sample(rng, shape, pick(rng, DTYPES))
        indices = rng.integers(-shape[axis], shape[axis], random_shape(rng, 0, 2))
        updates = sample(rng, np.take(x, indices, axis).shape[rng.integers(2) :], x.dtype)

        def reference(x, indices, updates):
            total = x.copy()
            where = (slice(None),) * (axis % x.ndim) + (indices,)
            np.add.at(total, where, np.broadcast_to(updates, x[where].shape))
            return [total, x]

        scatter = lambda x, *rest: [shoal.scatter_add(x, *rest, axis), x]  # noqa: E731
        return Case((shape, axis, indices), scatter, (x, indices, updates), reference)

    check([case(random_shape(rng, 1)) for _ in range(15)])


def test_random_transposes_and_reshapes(rng):
    def case(shape):
        order, target = rng.permutation(len(shape)), [*rng.permutation(shape)[1:], -1]
        function = lambda x: x.transpose(order - len(shape)).reshape(target) + 1  # noqa: E731
        return Case((shape, order, target), function, (numbered(shape, pick(rng, DTYPES)),))

    check([case(random_shape(rng, 1, 4)) for _ in range(20)])


def test_rearranging():
    check_each(
        [
            lambda x: [x.T, x.mT, x.swapaxes(0, -1), np.moveaxis(x, [0, 1], [-1, 0]), x.ravel()],
            lambda x: [np.expand_dims(x, (0, -1)), x[:1, :, :1].squeeze(), np.squeeze(x[:1], 0)],
            lambda x: [
                np.broadcast_to(x[:, :1], (2, 2, 5, 4)),
                *np.broadcast_arrays(x[0], x[:, :1]),
            ],
            lambda x: [np.flip(x), np.flip(x, 1), np.roll(x, 5), np.roll(x, (1, -2), (1, 2))],
            lambda x: [np.tile(x, 2), np.tile(x[0, 0], (2, 3)), np.tril(x), np.triu(x[0], 1)],
            lambda x: [np.zeros_like(x), np.ones_like(x, bool), np.full_like(x, x[0, 0, 1])],
            lambda x: [x[0, 0, 0].reshape(1, 1), x[:1, 0, :1].reshape(()), x[:0].reshape(4, 0)],
            lambda x: x + len(x) + x.size + np.ndim(x) + np.shape(x)[1] + np.size(x, -1),
        ],
        numbered((2, 3, 4)),
    )


def test_joining_splitting_and_padding():
    check_each(
        [
            lambda x, y: [np.concatenate([x, y]), np.concatenate([x, x[:, :0], y[:, 1:]], -1)],
            lambda x, y: [np.concatenate([x, [1, 2]], None), np.concatenate(x), np.concat([x])],
            lambda x, y: [np.stack([x, y], -1), np.stack([x[0, 0], 2.5]), x[0] + [y[0, 0], 1, 2]],
            lambda x, y: [np.vstack([x, y[0]]), np.hstack([x, y]), np.hstack([x[0], x[0, 0]])],
            lambda x, y: [*np.split(x, 3, 1), *np.split(x, [1, 5]), *np.array_split(y, 2, -1)],
            lambda x, y: [np.pad(x, 1), np.pad(y, ((0, 2), (1, 0)), constant_values=-np.inf)],
            lambda x, y: np.pad(x, (1, 2), constant_values=((1, 2), (3, 4))),
            lambda x, y: [np.pad(x[:0], 1, constant_values=x[1, 1]), np.pad(x > 2, 1)],
            lambda x, y: [np.pad(x, (4, 1), m) for m in ("edge", "reflect", "symmetric", "wrap")],
        ],
        numbered((2, 3), "int16"),
        numbered((2, 3), "float32") / 2,
    )
