"""The C interface and users' C functions, on simulated GPUs."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = """
func.func private @copy(tensor<4xf32>) -> tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %table = arith.constant dense<[10.0, 20.0, 30.0, 40.0]> : tensor<4xf32>
  %own = call @copy(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %sum = shoal.all_reduce add %own : tensor<4xf32>
  %offsets = call @copy(%table) : (tensor<4xf32>) -> tensor<4xf32>
  %y = arith.addf %sum, %offsets : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def test_a_host_program_brings_its_buffers_and_a_function(tools, build_dir):
    image = tools.compile(PROGRAM, "--replicas=2", "--backend=nccl")
    done = subprocess.run(
        [sys.executable, "-m", "Gpu.c_host", build_dir / "lib/libshoal.so", image],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
        check=True,
    )
    results = [[float(word) for word in line.split()] for line in done.stdout.splitlines()]
    assert results == [[2 * step + offset for offset in (10, 20, 30, 40)] for step in range(3)]
