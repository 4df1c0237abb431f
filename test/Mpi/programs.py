"""Programs and data that several tests use."""

from pathlib import Path

import numpy as np

DIGITS = Path(__file__).parents[2] / "docs/examples/digits/digits.mlir"

# Line 4 has the call. The state depends on every step, and on the order of the sums.
DRIFT = """
func.func @main(%w: tensor<1024xf32> {shoal.next = 0}) -> tensor<1024xf32> {
  %half = arith.constant dense<0.5> : tensor<1024xf32>
  %mean = shoal.all_reduce mean %w : tensor<1024xf32>
  %less = arith.mulf %mean, %half : tensor<1024xf32>
  %next = arith.subf %w, %less : tensor<1024xf32>
  return %next : tensor<1024xf32>
}
"""
DRIFT_CALL = r"all_reduce at \S*program.mlir:4:\d+"


def mpi(replicas):
    return ["--backend=mpi", f"--replicas={replicas}"]


def digits_inputs(rng, steps):
    """Returns the first weights, and a batch of images and labels for each step."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    batches = rng.integers(len(pixels), size=(steps, 128))
    weights = [rng.normal(0, 0.15, shape) for shape in [(64, 48), 48, (48, 10), 10]]
    floats = [array.astype(np.float32) for array in [*weights, pixels[batches] / 16]]
    return [*floats, labels[batches].astype(np.int32)]
