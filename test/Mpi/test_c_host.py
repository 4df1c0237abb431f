"""The C library under a launcher. `c_host.py` has what the processes do and check."""

import sys
from pathlib import Path

import numpy as np
import pytest
from Tools.packed import assert_same, packed, stepped
from Tools.programs import SHARED, echo

from .programs import mpi

GATHER = """func.func @main(%x: tensor<4000000xi32>) -> tensor<8000000xi32> {
  %all = shoal.all_gather %x dim 0 : tensor<4000000xi32> -> tensor<8000000xi32>
  return %all : tensor<8000000xi32>
}"""
DOUBLED = ("return %a0", "%y = arith.addi %a0, %a0 : tensor<4xi32>\nreturn %y")


@pytest.fixture
def check(tools, build_dir, mpirun):
    def check_host(program, name):
        tools.compile(program, *mpi(2))
        (tools.folder / "libshoal.so").symlink_to(build_dir / "lib/libshoal.so")
        # Messages then move only while both ends call MPI, as they do between hosts.
        mpirun.variables["OMPI_MCA_btl_vader_single_copy_mechanism"] = "none"
        done = mpirun.run(sys.executable, Path(__file__).with_name("c_host.py"), name, status=None)
        assert len(list(tools.folder.glob("done?"))) == 2, done.stderr

    return check_host


def test_shared_buffers_are_compared_at_every_call(check):
    check(echo(("4xi32", f'{SHARED}, shoal.name = "w"', "")).replace(*DOUBLED), "differs")


def test_each_process_gets_all_of_its_sharded_state_back(check, tools):
    check(packed(2, 2, shapes={"a": (7,), "b": (2,)}), "sharded")
    start = {"a": np.arange(7, dtype=np.float32), "b": np.arange(2, dtype=np.float32)}
    for rank in range(2):
        assert_same(np.load(tools.folder / f"state{rank}.npz"), stepped(start, [3, 3]))


def test_the_host_may_free_its_buffers_and_use_mpi_after_a_failure(check):
    check(GATHER, "frees")
