"""Files of ABI 2 ask NCCL for its own average, which the compiler no longer does."""

from pathlib import Path

import numpy as np
import pytest


@pytest.mark.gpu
def test_a_file_of_abi_2_still_takes_its_means(tools):
    """It averages six f32, f16 and i32, with `--replicas 4 --target a100 --cpu x86-64`."""
    x = 4 * np.arange(24).reshape(4, 6)
    inputs = [x.astype(dtype) for dtype in (np.float32, np.float16, np.int32)]
    stored = Path(__file__).with_name("mean_abi2.shoal")
    for found in tools.run(stored, inputs, results=3, tool="shoal-exec").outputs:
        np.testing.assert_array_equal(found, [x.mean(0)] * 4)
