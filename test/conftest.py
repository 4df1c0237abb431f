"""Fixtures that run the built tools as a user would.

def test_sum(tools):
    (total,) = tools.run(text, [x], "--replicas", 2).outputs
    assert "out of range" in tools.error(bad_text, [x], "--replicas", 2)
"""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest


def pytest_addoption(parser):
    build = Path(__file__).parents[1] / "build"
    parser.addoption("--build-dir", type=Path, default=build, help="the build to test")
    parser.addoption("--cases", type=int, default=90, help="how many random programs to run")
    parser.addoption("--seed", default="0", help="which random programs to run")


def pytest_configure(config):
    # The tests leave the user's own cache of compiled programs alone.
    os.environ["SHOAL_CACHE_DIR"] = str(config.rootpath / "build" / "cache")
    os.environ["SHOAL_VERIFY"] = "1"


@dataclass
class Outcome:
    # bf16 and fp8 come as raw void elements; `view` gives them their type.
    outputs: list[np.ndarray]
    report: dict
    stdout: str


class Tools:
    """Runs the tools in one test's own folder, which pytest keeps if the test fails.

    An input is an array, or a path or string that goes to `--input` as it is. A program is MLIR
    text, or the path of a file.
    """

    def __init__(self, programs, folder):
        self.programs = programs
        self.folder = folder

    def call(self, tool, *arguments, status=0, timeout=120):
        """Runs any of the tools, checks its exit status, and returns the completed process."""
        command = [str(self.programs / tool), *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
        if done.returncode != status:
            pytest.fail(
                f"expected exit status {status}, but got {done.returncode} from\n"
                f"cd {self.folder} && {shlex.join(command)}\n{done.stderr[-4000:]}",
                pytrace=False,
            )
        return done

    def run(self, program, inputs=(), *options, results=1, tool="shoal-run"):
        """Runs a program that has that many results; with 0, they are printed instead."""
        outputs = self._output_paths(results)
        report = self.folder / "report.json"
        arguments = self.arguments(program, inputs, outputs)
        done = self.call(tool, *arguments, "--report", report, *options)
        arrays = [np.load(path) for path in outputs]
        return Outcome(arrays, json.loads(report.read_text()), done.stdout)

    def error(self, program, inputs=(), *options, results=1, tool="shoal-run"):
        """Returns the message of a run that must fail and leave no output."""
        outputs = self._output_paths(results)
        done = self.call(tool, *self.arguments(program, inputs, outputs), *options, status=1)
        assert not [path for path in outputs if path.exists()]
        assert done.stderr
        return done.stderr

    def compile(self, program, *options):
        """Returns the path of the compiled file, for `run(..., tool="shoal-exec")`."""
        image = self.folder / "program.shoal"
        self.call("shoal-compile", self.source(program), "-o", image, *options)
        return image

    def lower(self, program, options):
        """Returns the path of what `--shoal-lower=OPTIONS` prints."""
        lowered = self.folder / "lowered.mlir"
        self.call("shoal-opt", self.source(program), f"--shoal-lower={options}", "-o", lowered)
        return lowered

    def source(self, program):
        """Returns the program's path; text is written to `program.mlir`."""
        if isinstance(program, Path):
            return program
        path = self.folder / "program.mlir"
        path.write_text(program)
        return path

    def arguments(self, program, inputs, outputs):
        """Returns the words that name a run's files."""
        words = [self.source(program)]
        for position, value in enumerate(inputs):
            is_array = isinstance(value, np.ndarray | np.generic)
            words += ["--input", self.save(f"input{position}.npy", value) if is_array else value]
        for path in outputs:
            words += ["--output", path]
        return words

    def save(self, name, array):
        if array.dtype.type.__module__ == "ml_dtypes":
            array = np.asarray(array).view(f"V{array.itemsize}")
        np.save(self.folder / name, array)
        return self.folder / name

    def _output_paths(self, count):
        paths = [self.folder / f"output{position}.npy" for position in range(count)]
        for path in paths:
            path.unlink(missing_ok=True)
        return paths


@pytest.fixture(scope="session")
def build_dir(pytestconfig):
    return pytestconfig.getoption("build_dir").resolve()


@pytest.fixture(autouse=True)
def _simulated_gpus(request, build_dir, monkeypatch):
    """Gives the mark `gpu` its meaning."""
    if not request.node.get_closest_marker("gpu"):
        return
    if not (build_dir / "sim/libcuda.so.1").exists():
        (pytest.fail if os.environ.get("SHOAL_REQUIRE_CUDA") else pytest.skip)(
            "needs the CUDA 13 toolkit with cuBLAS and NCCL 2.28; "
            "`SHOAL_REQUIRE_CUDA=1 tools/dev test` installs them into .venv"
        )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "sim"), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def tools(build_dir, tmp_path):
    return Tools(build_dir / "bin", tmp_path)


@pytest.fixture
def rng(request):
    """Random numbers that depend only on `--seed` and the test's name."""
    return np.random.default_rng(list(f"{request.config.option.seed} {request.node.name}".encode()))
