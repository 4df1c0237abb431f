"""Fixtures that make `tools` run programs under `mpirun`."""

import re
import shutil

import pytest

from .launch import MPICH, OPEN_MPI, Launcher
from .network import Network, require_namespaces


def require(build_dir, flavor, words):
    cache = (build_dir / "CMakeCache.txt").read_text()
    found = re.search(rf"^SHOAL_{flavor}_INCLUDE_DIR:PATH=/", cache, re.MULTILINE)
    if not (found and shutil.which(words[0])):
        pytest.skip(f"needs {words[0]} and a build with its headers; `tools/dev test` has both")
    return words


@pytest.fixture
def mpirun(tools, build_dir):
    return Launcher(tools, require(build_dir, "OPENMPI", OPEN_MPI))


@pytest.fixture
def mpich(tools, build_dir):
    return Launcher(tools, require(build_dir, "MPICH", MPICH))


@pytest.fixture(params=["mpirun", "mpich"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def network(tmp_path):
    require_namespaces()
    with Network() as made:
        yield made.build(4, tmp_path)


@pytest.fixture
def cluster(tools, build_dir, network):
    """Runs a process on each of four hosts."""
    require(build_dir, "OPENMPI", OPEN_MPI)
    launcher = Launcher(tools, network.open_mpi())
    launcher.size = len(network.hosts)
    return launcher


@pytest.fixture
def functions(build_dir):
    """The option that gives a program `Functions.cpp`."""
    return f"--library={build_dir / 'lib/libshoal-test-functions.so'}"
