"""A call sees what the function closes over as it is now."""

import argparse
import array
import dataclasses
import sys
import types
import warnings
from functools import partial

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal

X = np.arange(4.0)
RATE = 1.0


def jitted(function):
    return shoal.jit(function, replicas=1, inputs=shoal.shared(), outputs=shoal.shared())


def scale(x):
    return x * RATE


class Layer:
    shared = 1.0

    def __init__(self):
        self.rate, self.steps = 1.0, 0

    def __call__(self, x):
        return self.apply(x) * self.shared

    def apply(self, x):
        return x * self.twice

    @property
    def twice(self):
        return 2 * self.rate


class Shifted(Layer):
    def __call__(self, x):
        return super().__call__(x) + 1


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float = 1.0


def attribute(owner, function):
    return partial(function, owner), lambda: setattr(owner, "rate", 0.5)


def item(owner, key, function):
    return lambda x: function(owner, x), lambda: owner.__setitem__(key, 0.5)


def a_cell():
    rate = 1.0

    def change():
        nonlocal rate
        rate = 0.5

    return lambda x: sum(x * rate for _ in range(2)), change


def a_default():
    rates = np.ones(4)
    return lambda x, rates=rates: x * rates, lambda: rates.fill(0.5)


def a_longer_list():
    layers = [Layer()]
    return lambda x: sum(layer(x) for layer in layers), lambda: layers.append(Shifted())


def a_method():
    layer = Layer()
    return layer.apply, lambda: setattr(layer, "rate", 0.5)


def a_class_attribute():
    kind = type("Kind", (Layer,), {})
    return kind(), lambda: setattr(kind, "shared", 0.5)


def a_module():
    config = types.ModuleType("config")
    config.rate = 1.0
    return lambda x: x * config.rate, lambda: setattr(config, "rate", 0.5)


def a_read_only_view():
    table = np.arange(4000.0).reshape(4, -1)
    view = np.broadcast_to(table[:, ::2], (2, 4, 500))
    return lambda x: x[:, None] + view, lambda: table.__setitem__((3, 998), 0)


def an_unlocked_array():
    table = np.ones(4)
    table.flags.writeable = False
    return lambda x: x * table, lambda: (table.setflags(write=True), table.fill(2))


def a_global(function):
    return function, lambda: setattr(sys.modules[__name__], "RATE", 0.5)


CHANGES = {
    "cell": a_cell,
    "default": a_default,
    "longer list": a_longer_list,
    "method": a_method,
    "class": a_class_attribute,
    "module": a_module,
    "view": a_read_only_view,
    "global": lambda: a_global(scale),
    "helper": lambda: a_global(lambda x: scale(x) + 1),
    "property": lambda: attribute(Layer(), lambda layer, x: layer(x)),
    "super": lambda: attribute(Shifted(), lambda layer, x: layer(x)),
    "slots": lambda: attribute(Slotted(), lambda config, x: x * config.rate),
    "namespace": lambda: attribute(argparse.Namespace(rate=1.0), lambda c, x: x * c.rate),
    "getattr": lambda: attribute(types.SimpleNamespace(rate=1.0), lambda c, x: x * vars(c)["rate"]),
    "dict": lambda: item({"rate": 1.0}, "rate", lambda config, x: x * config["rate"]),
    "new key": lambda: item({}, "rate", lambda config, x: x * config.get("rate", 1.0)),
    "list": lambda: item([1.0], 0, lambda rates, x: x * rates[0]),
    "typed list": lambda: item(array.array("d", [1]), 0, lambda rates, x: x * rates[0]),
    "unlocked": an_unlocked_array,
    "array": lambda: item(np.ones(1000), 999, lambda table, x: x * table.mean()),
}


@pytest.fixture(autouse=True)
def _restored_global(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "RATE", 1.0)


@pytest.mark.parametrize("case", CHANGES)
def test_the_next_call_sees_a_change(case):
    function, change = CHANGES[case]()
    compiled, before = jitted(function), function(X)
    assert_array_equal(compiled(X), before)
    change()
    assert not np.array_equal(function(X), before)
    assert_array_equal(compiled(X), function(X))


def test_changes_are_seen_through_shoals_wrappers():
    @shoal.custom_vjp
    def identity(x):
        return x

    identity.defvjp(lambda x: (x, None), lambda _, slope: (scale(slope),))
    inner = shoal.jit(shoal.recompute(identity))
    slope = jitted(shoal.grad(lambda x: inner(x).sum()))
    assert_array_equal(slope(X), np.ones(4))
    a_global(scale)[1]()
    assert_array_equal(slope(X), np.full(4, 0.5))


def test_elementwise_sees_a_change():
    function, x = shoal.elementwise(scale), shoal.array(X, 2)
    assert_array_equal(function(x), X)
    a_global(scale)[1]()
    assert_array_equal(function(x), X / 2)


def test_what_is_not_read_causes_no_trace():
    layer, config, data = Layer(), {"rate": 1.0, "step": 0}, np.zeros(4)
    traces, counts, calls = [], [0], 0

    @jitted
    def function(x):
        nonlocal calls
        calls += 1
        counts[0] += 1
        traces.append(x.shape)
        return layer(x) * config["rate"] / len(data) / data.shape[0]

    for step in range(3):
        layer.steps = config["step"] = data[0] = step
        config["rate"] = float("1.0")
        assert_array_equal(function(X), X / 8)
        assert_array_equal(function(X[:2]), X[:2] / 8)
    assert (len(traces), counts, calls) == (2, [2], 2)


def test_a_layer_may_keep_its_input_for_the_backward_pass():
    traces = []

    class Square:
        kept = None

        def forward(self, x):
            self.kept, self.ones = x, np.ones(x.shape)
            traces.append(x.shape)

        def backward(self):
            return 2 * self.kept * self.ones

    layer = Square()
    function = jitted(lambda x: layer.forward(x) or layer.backward())
    for _ in range(4):
        assert_array_equal(function(X), 2 * X)
    assert len(traces) <= 2


def test_what_the_function_itself_changes_goes_on_changing():
    layer, rng, peer = Layer(), np.random.default_rng(0), np.random.default_rng(0)

    def count(x):
        layer.steps += 1
        return x * layer.steps

    counted, noisy = jitted(count), jitted(lambda x: x + rng.normal(size=4))
    for step in (1, 2, 3):
        assert_array_equal(counted(X), X * step)
        assert_array_equal(noisy(X), X + peer.normal(size=4))


def test_new_contents_of_a_large_array_need_no_new_program():
    table = np.arange(1000.0)
    function = jitted(lambda x: x + table)
    program = function.compile(1.0)
    table *= 2
    assert_array_equal(function(1.0), table + 1)
    assert function.compile(1.0) is program


def test_a_variable_that_keeps_changing_is_named():
    layer = Layer()
    function = jitted(lambda x: x * (layer.steps >= 0))

    def train():
        for layer.steps in range(11):
            function(X)

    with pytest.warns(RuntimeWarning, match=r"'layer\.steps' keeps changing"):
        train()


def test_a_change_is_still_seen_after_its_warning_was_an_error():
    layer = Layer()
    function = jitted(lambda x: x * layer.steps)
    for layer.steps in range(10):
        function(X)
    layer.steps = 10
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        function(X)
    assert_array_equal(function(X), 10 * X)


def test_a_distributed_array_that_changes_is_seen():
    table = shoal.array(X, 2)
    function = jitted(lambda x: x + np.asarray(table))
    assert_array_equal(function(X), 2 * X)
    table += 1
    assert_array_equal(function(X), 2 * X + 1)
