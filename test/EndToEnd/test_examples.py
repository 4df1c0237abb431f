"""The examples in docs/examples work as written."""

import subprocess
import sys


def test_digits_are_learned_alike_on_four_replicas_and_on_one(pytestconfig, build_dir):
    script = pytestconfig.rootpath / "docs/examples/digits/train.py"
    command = [sys.executable, script, build_dir / "bin/shoal-run"]
    assert subprocess.run(command, timeout=300, check=False).returncode == 0


def test_the_kernels_of_the_digits_example_assemble(pytestconfig, assemble):
    assemble(
        pytestconfig.rootpath / "docs/examples/digits/digits.mlir", "--entry=train", "--replicas=4"
    )
