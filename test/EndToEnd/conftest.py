"""Lets one test of computing serve the CPU and GPUs."""

import os
import re
import shutil
import subprocess

import pytest

ARCHITECTURES = {"a100": "sm_80", "h100": "sm_90"}


def find_ptxas(build_dir):
    cache = (build_dir / "CMakeCache.txt").read_text()
    toolkit = re.search(r"^SHOAL_CUDA_ROOT:PATH=(.*)", cache, re.MULTILINE)
    ptxas = (toolkit and shutil.which("ptxas", path=f"{toolkit[1]}/bin")) or shutil.which("ptxas")
    if not ptxas:
        (pytest.fail if os.environ.get("SHOAL_REQUIRE_CUDA") else pytest.skip)(
            "needs ptxas; install the CUDA 13 toolkit, and set CUDA_HOME"
        )
    return ptxas


@pytest.fixture
def assemble(tools, build_dir):
    """Returns a function that checks that `ptxas` takes a program's kernels, and spills nothing."""
    ptxas = find_ptxas(build_dir)

    def check(program, *options):
        ptx = tools.folder / "kernels.ptx"
        for target, architecture in ARCHITECTURES.items():
            flags = ["--target", target, "--ptx", ptx, *options]
            tools.call("shoal-compile", tools.source(program), *flags)
            command = [ptxas, "-v", "-arch", architecture, ptx, "-o", ptx.with_suffix(".cubin")]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr
            spills = re.findall(r"(\d+) bytes spill stores", done.stderr)
            assert len(spills) >= ptx.read_text().count(".entry") > 0
            assert set(spills) == {"0"}, done.stderr

    return check


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu), "ptxas"])
def each_device(request, tools):
    """Makes `tools.run` use the CPU, a simulated GPU, or the CPU after `assemble`."""
    run = tools.run
    assemble = request.getfixturevalue("assemble") if request.param == "ptxas" else None

    def run_there(program, inputs, *options, results=1):
        if assemble:
            assemble(program, *options)
        backend = "nccl" if request.param == "gpu" else "threads"
        return run(program, inputs, *options, "--backend", backend, results=results)

    tools.run = run_there
