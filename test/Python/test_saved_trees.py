"""The trees and the files that `shoal.save` and `shoal.load` take."""

import json
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import shoal
from numpy.testing import assert_array_equal, assert_equal

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


@dataclass(frozen=True, slots=True)
class Layer:
    weight: object
    name: str
    activation: object = np.tanh


def round_trip(path, make):
    """Returns a tree that was saved, and what is loaded like one with other values."""
    shoal.save(path, saved := make(1))
    return saved, shoal.load(path, like=make(2))


def test_pythons_containers_and_numbers_keep_their_types(path):
    saved, loaded = round_trip(
        path,
        lambda n: {
            "layer": Layer(n, "é" * n),
            "recent": deque([0.1 * n, n * 1j], maxlen=5),
            "options": SimpleNamespace(flag=n == 1, nothing=None),
            "counts": defaultdict(int, {3: n}),
            "fixed": MappingProxyType({"a": OrderedDict(b=np.float16(n))}),
            "generator": np.random.default_rng(n).bit_generator.state,
        },
    )
    assert repr(loaded) == repr(saved)
    assert shoal.load(path)["layer.name"] == "é"


@pytest.mark.parametrize("dtype", [np.complex128, ml_dtypes.float8_e3m4])
@pytest.mark.parametrize("x", [X.T, X[:0], X[0, 1, ...]], ids=["matrix", "empty", "scalar"])
def test_types_that_the_format_lacks(path, dtype, x):
    value = np.asarray(x * (0.1 + 1j) if dtype is np.complex128 else x, dtype)
    shoal.save(path, {"x": value})
    assert_array_equal(shoal.load(path)["x"], value, strict=True)
    assert_array_equal(shoal.load(path, like={"x": np.zeros_like(value)})["x"], value, strict=True)
    assert safetensors.numpy.load_file(path)["x"].tobytes() == value.tobytes()


class Opaque:
    """NumPy would take it for a sequence of its keys."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return [0, 1][index]


@pytest.mark.parametrize(
    "leaf", [Opaque(), {1, 2}, len, np.ma.masked_less(X, 1), X.astype(object), Layer(object(), "")]
)
def test_what_cannot_be_stored_whole_is_refused(path, leaf):
    shoal.save(path, [X])
    with pytest.raises(TypeError, match=r"^'odd[.\w]*': expected"):
        shoal.save(path, {"w": X, "odd": leaf})
    assert_array_equal(shoal.load(path)["0"], X)


def jax_trees():
    import equinox as eqx
    import flax
    import jax
    import optax
    from flax import nnx
    from flax.training.train_state import TrainState

    adam = optax.adam(0.1)

    def train_state(n):
        state = TrainState.create(apply_fn=None, params=flax.core.freeze({"w": n * X}), tx=adam)
        return state.apply_gradients(grads=state.params) if n == 1 else state

    return {
        "nnx": lambda n: nnx.state(
            nnx.Sequential(nnx.Linear(2, 2, rngs=nnx.Rngs(n)), nnx.Dropout(0.1, rngs=nnx.Rngs(n)))
        ),
        "train-state": train_state,
        "equinox": lambda n: eqx.nn.MLP(2, 2, 2, 1, key=jax.random.key(n)),
        "keys": lambda n: [jax.random.split(jax.random.key(n)), jax.random.key(n, impl="rbg")],
    }


@pytest.mark.parametrize("kind", ["nnx", "train-state", "equinox", "keys"])
def test_jaxs_trees(path, kind):
    import jax

    saved, loaded = round_trip(path, jax_trees()[kind])
    assert jax.tree.structure(loaded) == jax.tree.structure(saved)
    for found, expected in zip(jax.tree.leaves(loaded), jax.tree.leaves(saved), strict=True):
        assert np.all(found == expected)


def test_an_abstract_tree_gives_jax_arrays(path):
    import jax

    def make():
        return {"w": jax.numpy.asarray(X, "bfloat16"), "key": jax.random.key(5)}

    shoal.save(path, make())
    loaded = shoal.load(path, like=jax.eval_shape(make))
    assert isinstance(loaded["w"], jax.Array)
    assert (loaded["w"].tolist(), loaded["key"]) == (X.tolist(), jax.random.key(5))


@pytest.mark.slow
def test_pytorchs_trees(path):
    import torch

    def make(n):
        torch.manual_seed(n)
        model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).bfloat16()
        optimizer = torch.optim.Adam(model.parameters(), lr=n / 10)
        model(torch.tensor(X).bfloat16()).square().sum().backward()
        optimizer.step()
        return model.state_dict(), optimizer.state_dict(), model[0].weight, model[0].weight.T

    saved, loaded = round_trip(path, make)
    torch.testing.assert_close(loaded, saved, rtol=0, atol=0)
    assert type(loaded[2]) is torch.nn.Parameter
    with pytest.raises(TypeError, match=r"pass its state_dict\(\)"):
        shoal.save(path, torch.nn.Linear(1, 1))


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_an_npz_file(tmp_path, write):
    arrays = {"w": np.asfortranarray(X, float), "n": np.array([1, 300], ">i8"), "none": X[:0]}
    write(path := tmp_path / "w.npz", **arrays)
    assert_equal(shoal.load(path), arrays)
    assert_array_equal(shoal.load(path, like={"w": shoal.array(X, 2)})["w"], X, strict=True)
    with pytest.raises(ValueError, match=r"w\.npz: 'n': .*300"):
        shoal.load(path, like={"n": np.zeros(2, np.int8)})

    write(path, w=(half := X.astype(ml_dtypes.bfloat16)))
    assert_array_equal(shoal.load(path, like={"w": 0 * half})["w"], half, strict=True)


def test_a_file_in_shards(tmp_path):
    files = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    for n, (key, name) in enumerate(files.items()):
        safetensors.numpy.save_file({key: X + n}, tmp_path / name)
    (index := tmp_path / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": files})
    )
    assert_equal(shoal.load(index), {"a": X, "b": X + 1})
