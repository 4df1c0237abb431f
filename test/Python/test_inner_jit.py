"""The options and annotations of an inner jitted function hold, or the call is refused."""

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal

X = np.arange(8, dtype=np.float32).reshape(2, 4)
SHARED, ROWS = shoal.shared(), shoal.split(0)


def test_deterministic_holds_through_two_calls():
    inner = shoal.jit(lambda x, y: shoal.all_reduce(x) + shoal.all_reduce(y), deterministic=True)
    outer = shoal.jit(shoal.jit(inner), replicas=2)
    assert_array_equal(outer(np.float32([1e8, -1e8]), np.float32([1, 1])), [2, 2])


def test_check_shared_holds():
    inner = shoal.jit(shoal.assume_shared, check_shared=True)
    with pytest.raises(shoal.Error, match="assume_shared"):
        shoal.jit(inner, replicas=2)(X)


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ({"replicas": 4}, {}),
        ({"wire": "bf16"}, {}),
        ({"wire": "f32"}, {"wire": "bf16"}),
        ({"tf32": False}, {"tf32": True}),
        ({"optimize": False}, {}),
    ],
)
def test_options_that_would_change_the_rest_are_refused(inner, outer):
    ((key, value),) = inner.items()
    with pytest.raises(ValueError, match=f"all_reduce has {key}={value!r}, but is called in"):
        shoal.jit(shoal.jit(shoal.all_reduce, **inner), replicas=2, **outer).lower(X)


def test_annotations_that_hold():
    annotations = {"replicas": 2, "inputs": (shoal.state(SHARED), ROWS)}

    @shoal.jit(**annotations, outputs=(SHARED, shoal.split(-2)))
    def step(w, x):
        return w + shoal.all_reduce(x.sum(0)), x * 2

    @shoal.jit(**annotations, outputs=(SHARED, ROWS))
    def steps(w, x):
        return step(*step(shoal.fori_loop(0, 2, lambda i, w: w + 1, w), x))

    w, x = steps(X[0], X)
    assert_array_equal(w, X[0] + 2 + 3 * X.sum(0))
    assert_array_equal(x, 4 * X)


@pytest.mark.parametrize(
    ("inner", "outer", "message"),
    [
        ({"inputs": SHARED}, {}, "argument 'x' of .* is annotated as shared"),
        (
            {"inputs": SHARED},
            {"inputs": shoal.shared(shoal.NONE)},
            "'x' of .* is annotated as shared",
        ),
        ({"outputs": SHARED}, {}, "'result' of .* is annotated as shared"),
        ({"inputs": ROWS}, {"inputs": SHARED}, "argument 'x' of .* is annotated as split"),
        ({"inputs": ROWS}, {"inputs": shoal.split(1)}, "argument 'x' of .* is annotated as split"),
        ({"outputs": ROWS}, {}, "'result' of .* is annotated as split"),
        ({"inputs": shoal.state()}, {}, "expected the next 'x' to be"),
    ],
)
def test_annotations_that_do_not_hold_are_refused(inner, outer, message):
    function = shoal.jit(lambda x: x[:1] * 2, **inner)
    with pytest.raises(TypeError, match=message):
        shoal.jit(function, replicas=2, **outer).lower(X)
