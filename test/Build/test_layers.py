"""The build refuses a project whose layers are not in order."""

import subprocess

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Layers LANGUAGES CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include({root}/lib/cmake/ShoalLayers.cmake)
shoal_add_layer(Low FILES lib/Low/*)
shoal_add_layer(High FILES lib/High/* DEPENDS Low)
shoal_check_layers()
"""
FILES = {
    "Low/Low.h": "#pragma once\nstruct Step {};\nint low();\n",
    "Low/Low.cpp": '#include "Low.h"\nint low() { return 1; }\n',
    "High/High.h": "#pragma once\nint high();\n",
    "High/High.cpp": '#include "Low/Low.h"\nint high() { return low(); }\n',
    "Stray.h": "",
}
BACKWARDS = "the layer Low may not use the layer High"


@pytest.mark.parametrize(
    ("file", "added", "message"),
    [
        ("Low/Low.cpp", "", None),
        ("Low/Low.cpp", '#include "High/High.h"', BACKWARDS),
        ("Low/Low.h", '#include "../High/High.h"', BACKWARDS),
        ("Low/Low.cpp", '#include "Stray.h"', "which is in no layer"),
        ("Low/Low.cpp", "int high(); int up() { return high(); }", "undefined"),
        ("High/High.h", "struct Step { int other; };", "redefinition of"),
    ],
)
def test_a_fault_stops_the_build(file, added, message, tmp_path, pytestconfig):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=pytestconfig.rootpath))
    for name, text in FILES.items():
        path = tmp_path / "lib" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + (added + "\n" if name == file else ""))
    configure = ["cmake", "-GNinja", "-Bbuild", "-DCMAKE_CXX_COMPILER=clang++-22"]
    subprocess.run(configure, cwd=tmp_path, capture_output=True, check=True)
    done = subprocess.run(
        ["ninja", "-Cbuild"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode == 0) == (message is None), done.stdout
    assert (message or "") in " ".join(done.stdout.split())
