"""What front ends build on: kernels with maps of their own, and chosen locations."""

import numpy as np
import pytest
import shoal
from numpy.lib.stride_tricks import sliding_window_view
from shoal._trace import Location, kernel, located

from .numpy_peer import Case, check, sample


def test_kernels_read_windows(rng):
    def traced(x, w):
        windows = x, [0, "d1 * 2 + d2"]
        convolved = kernel(
            lambda x, w, total: total + x * w, (2, 4), [windows, (w, [2])], reduce=[3], start=w[0]
        )
        pooled = kernel(np.maximum, (2, 4), [windows], reduce=[3], start=np.float32(-np.inf))
        return convolved, pooled

    def reference(x, w):
        windows = sliding_window_view(x, 3, 1)[:, ::2]
        return windows @ w + w[0], windows.max(-1)

    check([Case("windows", traced, (sample(rng, (2, 9)), sample(rng, 3)), reference)])


@pytest.mark.parametrize(
    ("error", "misuse"),
    [(ValueError, lambda x: x.sum(3)), (shoal.Error, lambda x: shoal.all_reduce(x, "or"))],
)
def test_a_chosen_location_replaces_the_line(error, misuse):
    with pytest.raises(error, match=r"^node 'Add_3'"):
        shoal.jit(located(Location("node 'Add_3'"))(misuse), replicas=2)(np.ones(2))
