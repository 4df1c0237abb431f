"""The Python package works from a wheel and from a git URL, in environments of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = [
    "shoal-compile",
    "shoal-exec",
    "shoal-import",
    "shoal-lsp-server",
    "shoal-opt",
    "shoal-run",
    "shoal-target",
]
SUM = """
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %sum = shoal.all_reduce add %x : tensor<f32>
  return %sum : tensor<f32>
}"""


class Environment:
    """A new virtual environment, which sees nothing of the checkout."""

    def __init__(self, folder, requirement):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.run("pip", "install", "--no-compile", requirement)

    def run(self, program, *arguments):
        done = subprocess.run(
            [self.folder / "venv/bin" / program, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": "", "SHOAL_CACHE_DIR": ""},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    subprocess.run([ROOT / "tools/dev", "wheel"], check=True)
    (wheel,) = (ROOT / "build/dist").glob("shoal_mlir-*manylinux*.whl")
    return Environment(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("git"), f"git+{ROOT.as_uri()}")


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


@pytest.mark.slow
def test_the_readmes_example_runs(installed):
    example = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    (installed.folder / "example.py").write_text(example[1])
    installed.run("python", "example.py")


@pytest.mark.slow
def test_the_tools_are_installed(installed):
    for tool in TOOLS:
        assert installed.run(tool, "--help")
    (installed.folder / "sum.mlir").write_text(SUM)
    printed = installed.run("shoal-run", "sum.mlir", "--replicas", "2", "--input", "[1,2]")
    assert printed == "result0: tensor<2xf32> = [3, 3]\n"


@pytest.mark.slow
def test_the_wheel_loads_only_its_own_llvm(from_wheel):
    site = next(from_wheel.folder.glob("venv/lib/python*/site-packages"))
    binaries = [*site.glob("shoal/_native*.so"), *site.glob("shoal/_tools/*")]
    loaded = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=True).stdout
    outside = {
        name for name, path in re.findall(r"(\S+) => (\S+)", loaded) if str(site) not in path
    }
    assert "libLLVM" in loaded
    assert {name.split(".")[0] for name in outside} <= {
        "libc",
        "libm",
        "libgcc_s",
        "libstdc++",
        "libz",
    }


@pytest.mark.slow
@pytest.mark.parametrize("order", ["shoal, torch, jax", "torch, jax, shoal"])
def test_torch_and_jax_work_beside_it(from_wheel, order):
    from_wheel.run("pip", "install", "--no-compile", "torch==2.16.0", "jax==0.10.2")
    script = f"""
import {order}, numpy as np
total = shoal.compile({SUM!r}, replicas=2)
halves = shoal.compile({SUM.replace("f32", "bf16")!r}, replicas=2)
square = jax.jit(lambda x: x @ x)(jax.numpy.ones((2, 2)))
print(np.asarray(total(square[0])), np.asarray(total((torch.ones(2, 3) @ torch.ones(3, 2))[:, 0])))
print(np.asarray(halves(torch.ones(2, dtype=torch.bfloat16)), float))
"""
    assert from_wheel.run("python", "-c", script) == "[4. 4.] [6. 6.]\n[2. 2.]\n"


def test_a_build_from_source_names_the_packages_that_it_lacks(tmp_path):
    (tmp_path / "usr/include").mkdir(parents=True)
    (tmp_path / "usr/include/zlib.h").touch()
    command = [
        "cmake",
        "-S",
        ROOT,
        "-B",
        tmp_path / "build",
        "-DSKBUILD=2",
        f"-DCMAKE_SYSROOT={tmp_path}",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert re.search(
        "apt-get install clang-22 .*libmlir-22-dev .*liblld-22-dev libzstd-dev", done.stderr
    )
