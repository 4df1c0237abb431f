"""A transformer has the same loss and gradients in every layout."""

import functools

import numpy as np
import pytest
import shoal
from Python.programs import run_python

from . import transformer

LAYOUTS = [
    ("1-D", 1, 1),
    ("1-D", 3, 1),
    ("1-D", 1, 2),
    ("1-D", 3, 3),
    ("sequence", 1, 3),
    ("sequence", 3, 2),
    ("2-D", 1, 4),
    ("2-D", 1, 9),
]
PEERS = ["jax", pytest.param("torch", marks=pytest.mark.slow)]


@functools.cache
def expected(peer):
    return getattr(transformer, f"with_{peer}")()


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize(("layout", "data", "tensor"), LAYOUTS)
def test_loss_and_gradients(layout, data, tensor, peer):
    transformer.assert_agree(transformer.with_shoal(layout, data, tensor), expected(peer))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "layout",
    [
        ("sequence", 2, 2),
        pytest.param(("1-D", 2, 2), marks=pytest.mark.slow),
        pytest.param(("2-D", 1, 4), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_on_simulated_gpus(layout, tmp_path):
    run_python(f"""
        from Nn.transformer import with_shoal
        loss, slopes = with_shoal(*{layout}, backend="nccl")
        np.savez({str(tmp_path / "found.npz")!r}, loss=loss, **slopes)
    """)
    found = np.load(tmp_path / "found.npz")
    transformer.assert_agree((found["loss"], found), expected("jax"))


def calls_of_a_block(tensor, sequence, differentiate):
    layouts = transformer.layouts_in_1d(shoal.ALL)
    tokens = shoal.split(1, size=sequence) if sequence else shoal.shared()

    def loss(w, x):
        total = (transformer.block(w, x, shoal.ALL, sequence) ** 2).sum()
        return shoal.all_reduce(total) if sequence else total

    step = shoal.jit(
        (lambda w, x: shoal.value_and_grad(loss, argnums=(0, 1))(w, x)) if differentiate else loss,
        replicas=tensor,
        inputs=(layouts, tokens),
        optimize=False,
    )
    x = np.ones((transformer.BATCH, 6, transformer.WIDTH), np.float32)
    calls = step.compile(transformer.example()[0], x).report["calls"]
    return [call["op"] for call in calls if call["bytes"] == x.nbytes], len(calls)


def test_tensor_parallelism_has_megatrons_two_all_reduces_each_way():
    assert calls_of_a_block(2, None, differentiate=False) == (["all_reduce"] * 2, 2)
    assert calls_of_a_block(2, None, differentiate=True) == (["all_reduce"] * 4, 4)


def test_sequence_parallelism_has_two_gathers_and_two_scatters_each_way():
    activations, _ = calls_of_a_block(2, 6, differentiate=True)
    assert activations == ["all_gather", "reduce_scatter"] * 4


def test_a_group_of_one_sends_nothing():
    assert calls_of_a_block(1, 6, differentiate=True) == ([], 0)
