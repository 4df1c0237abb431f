"""Runs the RUN lines of every .mlir and .test file below this folder."""

import os
import sys
from pathlib import Path

import lit.formats

config = globals()["config"]
parameters = globals()["lit_config"].params
source = Path(__file__).parent
build = Path(parameters.get("build", source.parent / "build"))
llvm_tools = parameters.get("llvm_tools", "/usr/lib/llvm-22/bin")

config.name = "Shoal"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test" / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]])
config.substitutions += [
    ("%docs", str(source.parent / "docs")),
    ("%build", str(build)),
    ("%python", sys.executable),
]
