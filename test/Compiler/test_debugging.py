"""MLIR's flags in the tools, and what a crash of the compiler leaves."""

import os
import re
import signal
import subprocess

import numpy as np
import pytest

from .test_options import AFTER_ONE_STEP, INPUTS, SGD


def test_the_ir_is_printed_after_the_passes_that_are_named(tools):
    names = "--mlir-print-ir-after=shoal-check,shoal-plan-pool,shoal-lower-buffers"
    done = tools.call(
        "shoal-compile", tools.source(SGD), "--replicas=2", "-O0", names, "--mlir-print-debuginfo"
    )
    printed = re.findall(r"IR Dump After \w+ \((\S+)\)", done.stderr)
    assert printed == ["shoal-check", "shoal-plan-pool", "shoal-lower-buffers"]
    assert 'program.mlir":3:11)' in done.stderr


def test_a_tree_of_files_has_one_for_each_pass(tools):
    command = ["shoal-compile", tools.source(SGD), "--replicas=2", "--mlir-print-ir-after-all"]
    tools.call(*command, "--mlir-print-ir-tree-dir=tree")
    files = list((tools.folder / "tree").rglob("*.mlir"))
    assert len(files) == tools.call(*command).stderr.count("IR Dump After")


def test_a_pass_that_does_not_exist(tools):
    assert "shoal-chek" in tools.error(SGD, INPUTS, "--mlir-print-ir-after=shoal-chek")


def test_one_table_times_everything(tools):
    arguments = tools.arguments(SGD, INPUTS, ["out.npy"])
    done = tools.call("shoal-run", *arguments, "--replicas=2", "--mlir-timing")
    assert done.stderr.count("Execution time report") == 1
    for row in "Parser", "GradPass", "PlanPoolPass", "LowerBuffersPass", "LLVM":
        assert re.search(rf"%\) +{row}$", done.stderr, re.M)
    np.testing.assert_array_equal(np.load(tools.folder / "out.npy"), AFTER_ONE_STEP)


def test_printing_flags_change_no_output(tools):
    text = """func.func @main() -> tensor<3xi32> {
      %c = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
      return %c : tensor<3xi32>
    }"""
    outputs = set()
    for flags in [], ["--mlir-elide-elementsattrs-if-larger=1", "--mlir-print-debuginfo"]:
        image = tools.compile(text, "--replicas=1", "--dump-dir=d", *flags)
        outputs.add((image.read_bytes(), (tools.folder / "d/1-prepare.mlir").read_text()))
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("form", "fault"), [([], signal.SIGSEGV), (["--emit-bytecode"], signal.SIGABRT)]
)
def test_a_crash_leaves_a_stack_trace_and_a_reproducer(tools, form, fault):
    """The compiler waits in its first passes, since nothing reads the IR that it prints."""
    large = f"%big = arith.constant dense<{list(range(30000))}> : tensor<30000xi32>\n  %mean ="
    tools.call("shoal-opt", tools.source(SGD.replace("%mean =", large)), *form, "-o", "input")
    command = [tools.programs / "shoal-compile", "input", "--replicas=2", "-o", "out.shoal"]
    with subprocess.Popen(
        [*command, "--mlir-print-ir-after-all"],
        cwd=tools.folder,
        env={**os.environ, "TMPDIR": str(tools.folder), "LLVM_DISABLE_SYMBOLIZATION": "1"},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert "IR Dump" in process.stderr.readline()
        process.send_signal(fault)
        message = process.stderr.read()
    assert process.returncode == 1
    assert "libShoalCompiler" in message
    assert fault.name in message
    assert not list(tools.folder.glob("*out.shoal*"))

    (reproducer,) = tools.folder.glob("shoal-reproducer-*.mlir")
    replayed = tools.call("shoal-opt", "--run-reproducer", reproducer, "--shoal-report").stdout
    assert "nccl.all_reduce" in replayed
