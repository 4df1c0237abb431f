"""Random operations on randomly tiled arrays, each compared with NumPy's own answer."""

import numpy as np
import shoal

from .numpy_peer import assert_same, pick, random_shape, sample

DTYPES = ["bool", "int8", "int64", "uint16", "float16", "float32", "float64", "complex64"]


def random_replicas(rng):
    return pick(rng, [1, 2, 3, 4, 4, 6, 8])


def distribute(rng, a, replicas, backend):
    """Returns `a` in any grid, whose tiles are dealt out in any order of the axes."""
    if not a.ndim or rng.random() < 0.1:
        return shoal.array(a, replicas, shared=True, backend=backend)
    grid = np.ones(a.ndim, int)
    for factor in (2, 2, 2, 3):
        if replicas % (grid.prod() * factor) == 0:
            grid[rng.integers(a.ndim)] *= factor
    if np.count_nonzero(grid > 1) < 2 or rng.random() < 0.5:
        return shoal.array(a, replicas, grid=grid, backend=backend)
    order = rng.permutation(a.ndim).tolist()
    turned = shoal.array(a.transpose(order), replicas, grid=grid, backend=backend)
    return turned.transpose(np.argsort(order).tolist())


def assert_holds(got, expected, *label):
    assert isinstance(got, shoal.Array)
    assert_same(got, expected, label)
    for chunk in got.chunks:
        assert_same(chunk, np.asarray(expected)[chunk.index], label)


def check_elementwise(rng, backend=None):
    a = sample(rng, random_shape(rng, 1), pick(rng, DTYPES[1:]))
    shape = [pick(rng, [1, size, size]) for size in a.shape[rng.integers(a.ndim) :]]
    b = sample(rng, shape, pick(rng, DTYPES))
    x = distribute(rng, a, random_replicas(rng), backend)
    y = shoal.array(b, like=x)
    scalar = pick(rng, [3, 0.25, True, np.float32(2), np.int16(5), np.array(1.5)])
    function, operands, given = pick(
        rng,
        [
            (np.add, (x, y), (a, b)),
            (np.multiply, (y, x), (b, a)),
            (np.not_equal, (x, y), (a, b)),
            (np.subtract, (scalar, x), (scalar, a)),
            (np.divide, (x, scalar), (a, scalar)),
            (np.where, (y, x, scalar), (b, a, scalar)),
            (np.exp, (x,), (a,)),
        ],
    )
    assert_holds(function(*operands), function(*given), function, operands)


def check_reduction(rng, backend=None):
    ordered = [np.min, np.max, np.argmin, np.argmax]
    function = pick(rng, [np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all, *ordered])
    # NumPy rounds each partial result of float16, so it is no reference for that.
    dtypes = [dtype for dtype in DTYPES if dtype != "float16"]
    dtype = pick(rng, dtypes[:-1] if function in ordered else dtypes)
    a = sample(rng, random_shape(rng, 1), dtype)
    axes = tuple(rng.permutation(a.ndim)[: rng.integers(a.ndim + 1)].tolist())
    axis = pick(rng, [None, int(rng.integers(-a.ndim, a.ndim)), axes])
    axis = None if axis is axes and function in (np.argmin, np.argmax) else axis
    keywords = {"axis": axis, "keepdims": rng.random() < 0.3}
    x = distribute(rng, a, random_replicas(rng), backend)
    assert_holds(function(x, **keywords), function(a, **keywords), function, x, keywords)


def check_reshard(rng, backend=None):
    a, replicas = sample(rng, random_shape(rng, 2), pick(rng, DTYPES)), random_replicas(rng)
    x, model = (distribute(rng, a, replicas, backend) for _ in range(2))
    moved = x.reshard(like=model)
    assert [chunk.index for chunk in moved.chunks] == [chunk.index for chunk in model.chunks]
    assert_holds(moved, a, x, model)


def check_matmul(rng, backend=None):
    batch, rows, inner, columns = rng.integers(1, 6, 4).tolist()
    left = pick(rng, [[], [rows], [rows], [rows], [batch, rows], [1, rows]])
    before, after = pick(rng, [([], []), ([], [columns]), ([], [columns]), ([batch], [columns])])
    dtype, replicas = pick(rng, DTYPES), random_replicas(rng)
    a, b = sample(rng, [*left, inner], dtype), sample(rng, [*before, inner, *after], dtype)
    x, y = (distribute(rng, factor, replicas, backend) for factor in (a, b))
    assert_holds(x @ y, a @ b, x, y)


CHECKS = [check_elementwise, check_reduction, check_reshard, check_matmul]
