"""In-place operators do what they do in NumPy, or raise."""

import copy
import itertools

import numpy as np
import pytest
import shoal

from .numpy_peer import assert_same

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def jitted(function, **annotations):
    annotations = {"inputs": shoal.shared(), "outputs": shoal.shared(), **annotations}
    return shoal.jit(function, replicas=1, **annotations)


def each_of_a_list(x):
    weights = [x + 1, x + 2]
    for w in weights:
        w -= 1
    return weights[0] * weights[1]


def an_alias(x):
    y = alias = x * 2
    alias *= 3
    return y


def a_helper(x):
    def halve(a):
        a /= 2

    y = x + 0
    halve(y)
    return y


def the_argument_is_returned(x):
    x -= 1
    return x.T


def copies_stay(x):
    y = x + 0
    copies = [y.copy(), y.flatten(), y.astype(y.dtype), np.pad(y, 0), y[[0, 1]], copy.copy(y)]
    y += 100
    return np.concatenate([part.ravel() for part in copies])


def a_reshape_that_copies(x):
    flat = x.T.reshape(-1)
    flat += 1
    return flat + x.ravel()


def parts_that_do_not_overlap(x):
    first, second = np.split(x + 0, 2, axis=1)
    even, odd = second[:, ::2], second[:, 1::2]
    first *= 2
    even += 1
    return first * even * odd


def scalars_are_rebound(x):
    total = first = x.sum()
    total += x
    return total + first


def the_dtype_stays(x):
    y = x.astype(np.float16)
    y += x.astype(np.float64)
    y @= np.eye(4)
    return y


@pytest.mark.parametrize(
    "function",
    [
        each_of_a_list,
        an_alias,
        a_helper,
        the_argument_is_returned,
        copies_stay,
        a_reshape_that_copies,
        parts_that_do_not_overlap,
        scalars_are_rebound,
        the_dtype_stays,
    ],
)
def test_as_in_numpy(function):
    assert_same(jitted(function)(X), function(X.copy()), function.__name__)


@pytest.mark.parametrize("writes_the_view", [False, True])
@pytest.mark.parametrize(
    "view",
    [
        lambda x, i: x.T,
        lambda x, i: x.reshape(-1)[::5],
        lambda x, i: x[i],
        lambda x, i: np.split(x, 3)[1],
        lambda x, i: np.einsum("ij->ji", x),
        lambda x, i: np.broadcast_arrays(x, i)[0],
        lambda x, i: x.astype(x.dtype, copy=False),
    ],
    ids=itertools.count(),
)
def test_a_view_that_missed_a_write_is_refused(view, writes_the_view):
    def function(x, i):
        whole = x + 0
        part = view(whole, i)
        written, other = (part, whole) if writes_the_view else (whole, part)
        written += 1
        return other

    with pytest.raises(RuntimeError, match=r"changed in place at .*test_in_place.py:\d+"):
        jitted(function).lower(X, 1)


@pytest.mark.parametrize(
    ("other", "error"), [(0.5, TypeError), (np.ones((2, 3, 4), int), ValueError)]
)
def test_the_result_must_fit(other, error):
    def function(x):
        x += other
        return x

    with pytest.raises(error, match=r"fits int64\[3, 4\] in place"):
        jitted(function).lower(X.astype(int))


def descend(weights):
    for w in weights:
        w -= 1
    return weights


def test_state_is_trained_in_place():
    step = jitted(descend, inputs=shoal.state(shoal.shared()))
    assert_same(step(step([X, -X])), [X - 2, -X - 2], "weights")


def test_a_weight_with_no_axes_is_not_left_behind():
    with pytest.raises(RuntimeError, match="changed in place"):
        jitted(descend, inputs=shoal.state(shoal.shared())).lower([X, np.float32(0)])


def test_a_loop_changes_its_carry_in_place():
    def body(i, carry):
        total, count, step = carry
        descend([total])
        total += step
        count += 0.5
        return carry[0], count, step

    def function(x):
        return shoal.fori_loop(0, 3, body, (x.copy(), 0, x * 2))[0] + x

    assert_same(jitted(function)(X), 8 * X - 3, "total")
    loop = jitted(lambda weights: shoal.fori_loop(0, 3, lambda i, w: descend(w), weights))
    assert_same(loop([X]), [X - 3], "weights")


def test_a_branch_does_not_see_what_the_other_writes():
    def lower(y):
        y -= 1
        return y

    choose = jitted(lambda x, n: shoal.cond(n > 0, lower, lambda y: y * 2, x))
    assert_same([choose(X, 1), choose(X, 0)], [X - 1, X * 2], "branches")


def add_to(total, x):
    total += x
    return total


@pytest.mark.parametrize(
    "region",
    [
        lambda y: shoal.fori_loop(0, 3, lambda i, c: c + add_to(y, 1).sum(), 0.0),
        lambda y: shoal.fori_loop(0, 3, lambda i, c: add_to(c, y), y),
        lambda y: shoal.fori_loop(0, 3, lambda i, c: add_to(c, 1), y) + y,
        lambda y: shoal.while_loop(lambda c: add_to(y, 1).sum() < c, lambda c: c, 0.0),
        lambda y: shoal.cond(y[0, 0] > 0, lambda: add_to(y, 1), lambda: y * 2) + y,
        lambda y: add_to(shoal.cond(y[0, 0] > 0, lambda: y * 2, lambda: y), 1) + y,
        lambda y: shoal.recompute(add_to)(y, 1) + y,
        lambda y: shoal.grad(lambda w: add_to(w, 1).sum())(y) + y,
    ],
    ids=itertools.count(),
)
def test_a_write_that_cannot_leave_its_region_is_refused(region):
    with pytest.raises(RuntimeError, match="in place"):
        jitted(lambda x: region(x + 0)).lower(X)


def test_gradients_go_through_writes():
    @shoal.custom_vjp
    def double(x):
        return x * 2

    double.defvjp(lambda x: (add_to(x, x), None), lambda _, slope: (add_to(slope, slope),))
    slope = jitted(shoal.grad(lambda w: (double(add_to(w, 1)) ** 2).sum()))
    assert_same(slope(X), 8 * (X + 1), "slope")


def sets_an_item(model):
    model["w"] = model["w"] - 1
    return model["w"].sum()


def appends(log):
    log.append(log[0] + 1)


@pytest.mark.parametrize(
    ("function", "argument", "name"),
    [
        (lambda weights: descend(weights)[0], [X, X], "weights.1"),
        (lambda weights: descend(weights)[0].sum(), [X], "weights.0"),
        (lambda w: (w.sum(), descend([w[1]]))[0], X, "w"),
        (sets_an_item, {"w": X}, "model.w"),
        (appends, [X], "log.1"),
    ],
    ids=itertools.count(),
)
def test_an_update_that_the_caller_would_lose_is_refused(function, argument, name):
    with pytest.raises(TypeError, match=f"'{name}' in place, which the caller would not see"):
        jitted(function).lower(argument)


def test_a_changed_dict_may_be_returned():
    model = jitted(lambda model: (sets_an_item(model), model)[1])({"w": X})
    assert_same(model["w"], X - 1, "w")


def test_an_argument_serves_as_scratch_space_once():
    function, x = jitted(lambda x: add_to(x, 1).sum()), X.copy()
    assert float(function(X)) == float(function(x)) == X.sum() + 12
    with pytest.raises(TypeError, match="changes 'x' in place"):
        function(x)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_the_conjugate_of_a_real_array_is_that_array(dtype):
    def change(x):
        other = x.conj()
        other += 1
        return x, other

    x = np.ones((1, 2), dtype)
    np.testing.assert_array_equal(jitted(lambda x: change(x * 1))(x), change(x.copy()))
