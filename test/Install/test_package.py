"""An installed Shoal works on its own, and other CMake projects can use it."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

CONSUMER = Path(__file__).with_name("consumer")
FRONT_END = Path(__file__).parents[2] / "docs/examples/frontend"
C_API = FRONT_END.with_name("capi")
WITHOUT_MLIR = "-DCMAKE_DISABLE_FIND_PACKAGE_MLIR=ON"
PROGRAM = """
func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %sum = shoal.all_reduce add %x : tensor<2xi32>
  return %sum : tensor<2xi32>
}
"""


def output_of(*command, status=0):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """Installs, then moves the prefix, so that nothing may rely on where it was."""
    folder = tmp_path_factory.mktemp("package")
    output_of("cmake", "--install", build_dir, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture
def configure(prefix, build_dir, tmp_path):
    """Configures a project in `tmp_path`, with the compiler that built Shoal."""
    cache = (build_dir / "CMakeCache.txt").read_text()
    compilers = [f"-D{line}" for line in re.findall(r"^CMAKE_(?:C|CXX)_COMPILER:.*", cache, re.M)]
    command = ["cmake", "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    return lambda *options, status=0: output_of(*command, *compilers, *options, status=status)


@pytest.mark.parametrize(
    "tool", ["shoal-opt", "shoal-run", "shoal-compile", "shoal-exec", "shoal-lsp-server"]
)
def test_tool_starts_without_the_build(prefix, build_dir, tool):
    assert str(build_dir) not in output_of("ldd", prefix / "bin" / tool)
    assert "--help" in output_of(prefix / "bin" / tool, "--help")


def test_tablegen_files_are_installed(prefix, pytestconfig):
    def listing(root):
        return sorted(path.relative_to(root) for path in root.glob("include/**/*.td"))

    assert listing(prefix) == listing(pytestconfig.rootpath) != []


def test_runtime_is_usable_without_mlir(prefix, configure, tools, tmp_path):
    configure(CONSUMER, WITHOUT_MLIR)
    output_of("cmake", "--build", tmp_path)
    assert not re.search("LLVM|MLIR", output_of("ldd", tmp_path / "run-image"))

    image, result = tmp_path / "sum.shoal", tmp_path / "sum.npy"
    output_of(prefix / "bin/shoal-compile", tools.source(PROGRAM), "--replicas=2", "-o", image)
    output_of(tmp_path / "run-image", image, "[[1,2],[30,40]]", result)
    assert np.load(result).tolist() == [[31, 42], [31, 42]]


def test_back_ends_get_through_a_static_library_of_an_old_project(configure, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "Wrapper.cpp").write_text("""
#include "shoal/Runtime/Device/Registry.h"
int main() { return !shoal::runtime::findBackend("threads").implementation; }
""")
    (project / "Empty.cpp").touch()
    (project / "CMakeLists.txt").write_text("""
cmake_minimum_required(VERSION 3.16)
project(Old LANGUAGES CXX)
find_package(Shoal 0.1 REQUIRED COMPONENTS Runtime)
add_library(wrapper STATIC Wrapper.cpp)
target_link_libraries(wrapper PRIVATE Shoal::Runtime)
add_executable(program Empty.cpp)
target_link_libraries(program PRIVATE wrapper)
""")
    configure(project, WITHOUT_MLIR)
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "program") == ""


def test_the_example_front_end(configure, tmp_path):
    configure(FRONT_END)
    output_of("cmake", "--build", tmp_path)
    program = tmp_path / "front-end"
    assert output_of(program, "square", "rows", "columns") == f"{1 + 4 + 9 + 16}\n"
    assert output_of(program, "columns", "square", "rows") == f"{(1 + 3) ** 2 + (2 + 4) ** 2}\n"
    assert "words:1:2: error" in output_of(program, "square", "rows", status=1)


def test_the_examples_of_the_c_interface(prefix, configure, tmp_path):
    configure(C_API)
    output_of("cmake", "--build", tmp_path)
    both = tmp_path / "compile-and-run"
    assert output_of(both, "--replicas=2") == output_of(both, "--replicas", "2", "-O0") == "31 42\n"
    assert "sum.mlir:2:10: error" in output_of(both, "--replicas=3", status=1)
    assert "--replica" in output_of(both, "--replica=2", status=1)
    assert "expected a flag, but got 'two'" in output_of(both, "two", status=1)

    module, image = tmp_path / "compile-module", tmp_path / "sum.shoal"
    image.write_bytes(subprocess.check_output([module, PROGRAM, "--replicas=2"]))
    assert "[31, 42]" in output_of(prefix / "bin/shoal-exec", image, "--input=[[1,2],[30,40]]")
    in_threes = PROGRAM.replace("%x :", "%x over <consecutive 3> :")
    assert ":3:10: error" in output_of(module, in_threes, "--replicas=2", status=1)
    assert "but got null" in output_of(module, "nonsense", status=1)


def test_the_plugin_loads_without_the_build(prefix, build_dir):
    libraries = output_of("ldd", *prefix.glob("lib*/libShoalPlugin.so"))
    assert f"{prefix}/lib" in libraries
    assert str(build_dir) not in libraries
    assert "not found" not in libraries


def test_asking_for_the_compiler_without_mlir_says_what_is_missing(configure):
    assert "needs MLIR 22" in configure(FRONT_END, WITHOUT_MLIR, status=1)
