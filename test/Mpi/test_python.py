"""Python scripts under a launcher. `script.py` has what the processes do and check."""

import os
import sys

import pytest

from .programs import DRIFT, mpi


@pytest.fixture
def run(pytestconfig):
    def run_script(launcher, name, status=0):
        folders = [str(pytestconfig.rootpath / folder) for folder in ("python", "test")]
        launcher.size = 3
        launcher.variables |= {"PYTHONPATH": os.pathsep.join(folders), "OPENBLAS_NUM_THREADS": "1"}
        return launcher.run(sys.executable, "-m", "Mpi.script", name, status=status).stderr

    return run_script


def test_arrays_checkpoints_and_the_c_library(tools, build_dir, run, mpich):
    tools.compile(DRIFT, *mpi(3))
    (tools.folder / "libshoal.so").symlink_to(build_dir / "lib/libshoal.so")
    assert run(mpich, "arrays") == ""


@pytest.mark.parametrize(
    "name", ["beside_mpi4py", pytest.param("before_mpi4py", marks=pytest.mark.slow)]
)
def test_either_may_start_mpi(run, mpirun, name):
    assert run(mpirun, name) == ""


@pytest.mark.parametrize(
    "name", ["raises", pytest.param("raises_beside_mpi4py", marks=pytest.mark.slow)]
)
def test_an_exception_in_one_process_ends_all(run, mpirun, name):
    message = run(mpirun, name, status=1)
    assert "KeyError: 'only here'" in message
    assert "process 1: it is exiting" in message or "process 1 is exiting" in message


def test_processes_must_call_the_same_program(tools, run, mpirun):
    assert "Traceback" not in run(mpirun, "disagrees", status=1)
    assert list(tools.folder.glob("done*"))


@pytest.mark.gpu
def test_each_process_takes_its_own_gpu(run, mpirun):
    assert run(mpirun, "on_gpus") == ""
