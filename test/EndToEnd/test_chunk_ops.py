"""The example of chunk ops that are written by hand."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

EXAMPLE = Path(__file__).parents[2] / "docs/examples/chunks.mlir"
SHAPES = [(3, 64), (2, 32), (256,), (2, 2, 64), (2, 33)]


def example_for(replicas):
    text = EXAMPLE.read_text().replace("<128x", f"<{256 // replicas}x")
    return text.replace("<34x", f"<{68 // replicas}x")


@pytest.mark.parametrize("backend", ["threads", pytest.param("nccl", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_values_come_back_and_the_mean_is_sharded(tools, rng, replicas, backend):
    tensors = [rng.normal(size=shape).astype(np.float32) for shape in SHAPES]
    gradient = rng.normal(size=(replicas, 2, 33)).astype(np.float32)
    options = ["--replicas", replicas, "--backend", backend]
    *read, shard = tools.run(
        example_for(replicas), [*tensors, gradient], *options, results=5
    ).outputs
    for got, original in zip(read, tensors[:4], strict=True):
        assert_array_equal(got, [original] * replicas)
    assert_allclose(shard, np.append(gradient.mean(0), [0, 0]).reshape(replicas, -1), atol=1e-6)


@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_without_the_release_no_block_is_free(tools, replicas):
    text = example_for(replicas).replace("shoal.chunk_release @c1", "")
    error = tools.error(text, ["random"] * 6, "--replicas", replicas, results=5)
    assert "expected a free block of @cache for @c2, but all 2 are taken" in error
