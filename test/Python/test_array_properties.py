"""Distributed arrays compute what NumPy does. `--seed` chooses other cases."""

import pytest

from .random_arrays import CHECKS


@pytest.mark.parametrize("case", range(25))
@pytest.mark.parametrize("check", CHECKS)
def test_like_numpy(rng, check, case):
    check(rng)
