"""The compile options, the report, and programs that are lowered already."""

import json

import numpy as np
import pytest

SGD = """func.func @main(%w: tensor<1000xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0},
                %g: tensor<1000xf32>) -> tensor<1000xf32> {
  %mean = shoal.all_reduce mean %g : tensor<1000xf32>
  %new = arith.subf %w, %mean : tensor<1000xf32>
  return %new : tensor<1000xf32>
}
"""
INPUTS = [np.zeros(1000, np.float32), np.arange(2000, dtype=np.float32).reshape(2, 1000)]
AFTER_ONE_STEP = -INPUTS[1].mean(0)

LOOP = """func.func @main(%x: tensor<8xi32>,
                %n: index {shoal.shared = #shoal.group<all>}) -> tensor<8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %last = scf.for %i = %c0 to BOUND step %c1 iter_args(%old = %x) -> tensor<8xi32> {
    %new = shoal.broadcast %old root %i over <consecutive 2> : tensor<8xi32>
    scf.yield %new : tensor<8xi32>
  }
  return %last : tensor<8xi32>
}
"""


def report_of(tools, text, *options):
    return json.loads(tools.call("shoal-compile", tools.source(text), *options).stdout)


def test_the_report_of_a_chunked_step(tools):
    outcome = tools.run(SGD, INPUTS, "--replicas", 2, "--chunk-bytes", 1024)
    np.testing.assert_array_equal(outcome.outputs[0], AFTER_ONE_STEP)
    calls = outcome.report.pop("calls")
    sizes = {
        "pool_bytes": 1024,
        "pool_lower_bound_bytes": 1024,
        "state_bytes": 4000,
        "peak_bytes": 4000 + 4000 + 1024,
        "launches": 4,
    }
    assert {name: outcome.report[name] for name in sizes} == sizes
    assert [(c["op"], c["bytes"], c["group_size"], c["times"]) for c in calls] == [
        ("all_reduce", 1024, 2, 3),
        ("all_reduce", 4000 - 3 * 1024, 2, 1),
    ]
    assert calls[0]["location"].endswith("program.mlir:3:11")


def test_without_optimization_the_temporary_is_whole(tools):
    assert (
        report_of(tools, SGD, "--replicas", 2, "--chunk-bytes", 1024, "-O0")["pool_bytes"] == 4096
    )


@pytest.mark.parametrize(("bound", "times"), [("%c5", 5), ("%n", None)])
def test_calls_in_a_loop_are_counted_if_its_trip_count_is_known(tools, bound, times):
    report = report_of(tools, LOOP.replace("BOUND", bound), "--replicas", 4)
    assert (report["launches"], report["calls"][0]["times"]) == (times, times)


@pytest.mark.parametrize("options", [[], ["--capabilities", "nccl", "--chunk-bytes", 16]])
def test_a_root_that_leaves_its_range_at_run_time(tools, options):
    inputs = ["random", "3"]
    message = tools.error(LOOP.replace("BOUND", "%n"), inputs, "--replicas", 4, *options)
    assert "program.mlir:7:12" in message
    assert "root" in message


def test_a_pool_larger_than_any_machine(tools):
    text = """func.func @main(%x: tensor<i64>) -> i64 {
      %one = tensor.extract %x[] : tensor<i64>
      %many = tensor.splat %one : tensor<1000000000000xi64>
      %sum = shoal.all_reduce add %many : tensor<1000000000000xi64>
      %c0 = arith.constant 0 : index
      %first = tensor.extract %sum[%c0] : tensor<1000000000000xi64>
      return %first : i64
    }"""
    assert report_of(tools, text, "--replicas", 2)["pool_bytes"] == 8 * 10**12
    assert "memory" in tools.error(text, ["[1, 2]"], "--replicas", 2)


def test_the_memory_limit(tools):
    needed = report_of(tools, SGD, "--replicas", 2)["peak_bytes"]
    tools.compile(SGD, "--replicas", 2, "--memory-limit", needed)
    message = tools.error(SGD, INPUTS, "--replicas", 2, "--memory-limit", needed - 1)
    assert f"but it needs {needed}" in message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "expected a replica count"),
        (["--replicas", 0], "from 1 to 65536"),
        (["--replicas", 65537], "from 1 to 65536"),
        (["--replicas", 2, "--cpu", "z80"], "but got 'z80'"),
        (["--replicas", 2, "--backend", "carrier-pigeon"], "but got 'carrier-pigeon'"),
        (["--replicas", 2, "--chunk-bytes", "-1"], "--chunk-bytes"),
    ],
)
def test_a_bad_option_leaves_no_file(tools, options, expected):
    done = tools.call("shoal-compile", tools.source(SGD), "-o", "out.shoal", *options, status=1)
    assert expected in done.stderr
    assert [path.name for path in tools.folder.iterdir()] == ["program.mlir"]


def test_two_arguments_of_one_name(tools):
    text = 'func.func @main(%a: f32 {shoal.name = "arg1"}, %b: f32) { return }'
    assert "two are called 'arg1'" in tools.error(text, [], "--replicas", 1, results=0)


def test_the_pipeline_takes_the_compile_options(tools):
    tools.lower(SGD, "replicas=2 chunk-bytes=1KiB O0 deterministic=false report=lowered.json")
    assert json.loads((tools.folder / "lowered.json").read_text()) == report_of(
        tools, SGD, "--replicas", 2, "--chunk-bytes", 1024, "-O0"
    )
    done = tools.call("shoal-opt", tools.source(SGD), "--shoal-lower=replica=2", status=1)
    assert "replicas" in done.stderr


@pytest.mark.parametrize("flag", ["deterministic", "check-shared", "wire=bf16"])
def test_a_lowered_program_takes_only_the_promises_that_it_keeps(tools, flag):
    lowered = tools.lower(SGD, "replicas=2")
    assert f"lower it again with '{flag}'" in tools.error(lowered, INPUTS, f"--{flag}")
    lowered = tools.lower(SGD, f"replicas=2 {flag}")
    assert not tools.call("shoal-compile", lowered, f"--{flag}").stderr


@pytest.mark.parametrize(
    "words",
    [
        ["--shoal-lower=target=t.json replicas=2", "-o", "link"],
        ["--shoal-set-target=target=t.json", "-o", "./t.json"],
        ["--pass-pipeline=builtin.module(shoal-lower{replicas=2 html=link target=t.json})"],
        ["--shoal-lower=replicas=2 report=program.mlir"],
        ["--shoal-lower=replicas=2 report=t.json", "-o", "t.json"],
    ],
)
def test_the_optimizer_replaces_no_other_file_of_its_own(tools, words):
    target = tools.call("shoal-target", "cpu").stdout
    (tools.folder / "t.json").write_text(target)
    (tools.folder / "link").symlink_to("t.json")
    path = tools.source(SGD)
    assert "is the same file as" in tools.call("shoal-opt", path, *words, status=1).stderr
    assert (path.read_text(), (tools.folder / "t.json").read_text()) == (SGD, target)


def test_a_lowered_program_keeps_its_count_and_extensions(tools):
    lowered = tools.lower(SGD, "replicas=2")
    np.testing.assert_array_equal(tools.run(lowered, INPUTS).outputs[0], AFTER_ONE_STEP)
    assert "expected 2 replicas" in tools.error(lowered, INPUTS, "--replicas", 4)
    assert "lower the program again" in tools.error(lowered, INPUTS, "--capabilities", "nccl")
    assert "change nothing" in tools.call("shoal-compile", lowered, "--chunk-bytes", 64).stderr


POOL = "%pool: memref<0xi8> {shoal.pool}"


@pytest.mark.parametrize(
    ("arguments", "returned", "expected"),
    [
        ("%x: memref<0xi8>", "%x", "with the attribute shoal.pool"),
        (f"%x: memref<0xi8>, %n: index, {POOL}", "%x", "expected contiguous buffers"),
        (f"%x: memref<0xi8>, {POOL}", "%pool", "to return its arguments"),
        (f"%x: memref<0xi8> {{shoal.next = 0}}, %y: memref<0xi8>, {POOL}", "%y", "of its state"),
    ],
)
def test_a_lowered_function_that_was_edited_wrongly(tools, arguments, returned, expected):
    text = f"""func.func @main({arguments}) -> memref<0xi8> attributes {{shoal.pool_bytes = 0}} {{
      return {returned} : memref<0xi8>
    }}"""
    assert expected in tools.error(text, [], "--replicas", 1)


@pytest.mark.parametrize(
    ("tool", "flag"),
    [("shoal-compile", "-o"), ("shoal-compile", "--report"), ("shoal-run", "--output")],
)
def test_an_output_never_replaces_the_program(tools, tool, flag):
    inputs = ["--input=random"] * 2 if tool == "shoal-run" else []
    path = tools.source(SGD)
    done = tools.call(tool, path, "--replicas=2", *inputs, flag, "./program.mlir", status=1)
    assert "other than the program itself" in done.stderr
    assert path.read_text() == SGD


def test_a_file_of_a_later_stage_is_recognised(tools):
    assert "which shoal-exec runs" in tools.error(tools.compile(SGD, "--replicas=2"), INPUTS)
    lowered = tools.lower(SGD, "replicas=2")
    assert "lowered already" in tools.call("shoal-opt", lowered, "--shoal-lower", status=1).stderr
    assert "lowered for @main" in tools.error(lowered, INPUTS, "--entry=other")
