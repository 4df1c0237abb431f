"""Whole programs against JAX itself, on 2, 4 and 8 devices."""

import itertools

import jax
import pytest
from Python.programs import run_python

from .peer import check
from .programs import PROGRAMS

COUNTS = (2, 4, 8)
# What runs by default, each on one number of devices.
SHARE = {
    "mlp_adam_outside": 2,
    "pmap_momentum": 4,
    "cnn": 2,
    "transformer_with_dropout_and_checkpoints": 4,
    "vocabulary_parallel": 8,
    "experts": 4,
    "ring_attention": 8,
    "pipeline": 4,
    "fsdp_with_the_update_outside": 8,
    "heat_with_halos": 8,
}


def check_program(name, count, **options):
    fn, args = PROGRAMS[name](count)
    first = jax.tree.leaves(check(fn, *args, **options))[0]
    assert len(first.places) == count
    return first.places


@pytest.mark.parametrize(
    ("name", "count"),
    [
        pytest.param(name, count, marks=[] if SHARE.get(name) == count else pytest.mark.slow)
        for name, count in itertools.product(PROGRAMS, COUNTS)
    ],
)
def test_matches_jax(name, count):
    check_program(name, count)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    [
        "tensor_and_data_parallel",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in [*SHARE, "nearest_neighbours", "conjugate_gradients"]
        ),
    ],
)
def test_matches_jax_on_simulated_gpus(name):
    printed = run_python(f"""
        from Jax.test_programs import check_program
        print(check_program({name!r}, 4, backend="nccl"))
    """)
    assert printed == "(0, 1, 2, 3)\n"
