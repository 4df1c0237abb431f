"""Whatever random function of an uneven split is accepted gives the whole array's answer."""

import random

import numpy as np
import shoal
from shoal import nn

W = np.array([0.5, -1.5, 2])
# Each works on every row by itself, and keeps the shape.
ROW_OPS = [
    np.exp,
    np.tanh,
    np.cos,
    np.abs,
    np.negative,
    lambda x: x + W,
    lambda x: x * W,
    lambda x: x * x,
    lambda x: x - 1,
    lambda x: np.maximum(x, 0),
    lambda x: np.log(x * x),
    lambda x: 1 / x,
    lambda x: np.where(x > 0.2, x, 3),
    lambda x: x @ np.outer(W, W + 1),
    lambda x: x - x.max(1, keepdims=True),
    lambda x: x * x.sum(1, keepdims=True),
    lambda x: np.cumsum(x, 1),
    lambda x: x[:, ::-1],
    lambda x: np.concatenate([x[:, 1:], np.cos(x[:, :1])], 1),
    lambda x: x.T.ravel().reshape(3, -1).T,
]
REDUCTIONS = {"add": np.sum, "mean": np.mean, "mul": np.prod, "min": np.min, "max": np.max}
IDENTITIES = {"add": 0, "mean": 0, "mul": 1, "min": np.inf, "max": -np.inf}


def is_accepted(seed):
    rng = random.Random(seed)
    size, replicas = rng.choice([(7, 2), (5, 4), (4, 3), (3, 4), (1, 2), (10, 4)])
    chains = [rng.choices(ROW_OPS, k=rng.randint(0, 3)) for _ in range(2)]
    join = rng.choice([np.add, np.multiply, np.minimum, lambda x, _: x])
    kind, axis = rng.choice(list(REDUCTIONS)), rng.choice([0, None])
    fill = rng.choice([None, None, 0, IDENTITIES[kind]])

    def compute(x, mask):
        sides = [x, x]
        for side, chain in enumerate(chains):
            for op in chain:
                sides[side] = op(sides[side])
        return REDUCTIONS[kind](join(mask(sides[0]), sides[1]), axis)

    def mask(x):
        return x if fill is None else nn.mask_padding(x, size, over=shoal.ALL, dim=0, fill=fill)

    x = np.random.default_rng(seed).uniform(-1, 1, (size, 3))
    annotations = {"replicas": replicas, "inputs": shoal.split(0), "outputs": shoal.shared()}
    try:
        found = shoal.jit(lambda x: shoal.all_reduce(compute(x, mask), kind), **annotations)(x)
    except shoal.Error as error:
        if "no padding" in str(error):
            return False
        raise
    with np.errstate(all="ignore"):
        whole = compute(x, lambda x: x)
    if np.isfinite(whole).all():
        np.testing.assert_allclose(np.asarray(found), whole, 1e-7, 1e-12, err_msg=f"seed {seed}")
    return True


def test_random_functions(pytestconfig):
    cases = pytestconfig.option.cases
    accepted = sum(is_accepted(int(pytestconfig.option.seed) * cases + n) for n in range(cases))
    assert cases / 10 < accepted < cases
