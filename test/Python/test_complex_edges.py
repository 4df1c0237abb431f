"""Complex functions at 0 and at infinity."""

import numpy as np

from .numpy_peer import check_each


def test_signs():
    z = np.array([0, 3 - 4j, complex(-np.inf, 2), complex(2, np.inf), complex(np.inf, np.inf)])
    check_each([lambda z: np.sign(z)], z)


def test_powers_of_zero():
    check_each([lambda power: 0j**power], np.array([0, 3, 0.5, 1 + 1j, 2 - 3j]))
