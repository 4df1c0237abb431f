"""Reading target files, and making them with shoal-target."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from .programs import ROUND, SUM, one_call, predict, write_target

ROOT = Path(__file__).parents[2]


def calls(curves):
    return {"transports": {"nccl": {"calls": curves}}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": None}, "format: expected a whole number"),
        ({"format": 2}, "format: expected 1 (a later format needs a later Shoal), but got 2"),
        ({"base": "v100"}, 'base: expected cpu, a100, h100 or h200, but got "v100"'),
        ({"base": None}, "compute.vector_gflops: expected a number"),
        ({"memory_byte": 1}, "memory_byte: expected one of the fields"),
        ({"memory_bytes": 1.5}, "memory_bytes: expected a whole number"),
        ({"compute": {"kernel_us": "2"}}, "compute.kernel_us: expected a number"),
        ({"compute": {"memory_gbps": [[1, 0]]}}, "compute.memory_gbps[0][1]: expected a number"),
        ({"transports": {"threads": {}}}, "transports.threads: expected one of the fields nccl"),
        ({"transports": {"nccl": {"protocols": []}}}, "transports.nccl.protocols: expected a list"),
        (calls({"gather": {}}), "transports.nccl.calls.gather: expected one of the fields"),
        (calls({"send": {"1": [[1, 1]]}}), "calls.send: expected group sizes from 2"),
        (calls({"send": {"2": [[1]]}}), "calls.send.2[0]: expected [bytes, microseconds]"),
        (calls({"send": {"2": [[2, 1], [1, 2]]}}), "calls.send.2[1]: expected more bytes"),
        ("", "expected JSON"),
        ('{"format": 1,\n}', "line 2"),
        ('{"format": 1e999}', "expected JSON"),
        ('{"format": 1, "format": 1}', 'expected each field once, but got "format" twice'),
        ("[" * 1000, "expected nesting at most"),
        ("[1]", "expected an object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_file_names_its_field(tools, change, message):
    path = write_target(tools, change if isinstance(change, str) else ROUND | change)
    error = tools.call("shoal-compile", tools.source(SUM), "--target", path, status=1).stderr
    assert "target.json: " in error
    assert message in error


@pytest.mark.parametrize("name", ["cpu", "a100", "h100", "h200"])
def test_a_built_in_target_is_printed_as_its_file(tools, name):
    source = ROOT / "lib/Runtime/Machine" / f"{name}.json"
    assert json.loads(tools.call("shoal-target", name).stdout) == json.loads(source.read_text())


def log(hosts, rows, name="all_reduce_perf", columns="redop root"):
    ranks = "".join(
        f"#  Rank  {rank} Group  0 Pid 7 on {host} device  0 [0x07] NVIDIA H100\n"
        for rank, host in enumerate(hosts)
    )
    start = f"# Collective test starting: {name}\n" if name else ""
    return (
        f"{start}# Using devices\n{ranks}node:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 2 done\n"
        f"#  size  count  type  {columns}  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
        + "".join(f"  {row}  0.1  0.1  0  99.0  0.1  0.1  0\n" for row in rows)
        + "# Avg bus bandwidth    : 1.0\n"
    )


def fit(tools, text, name="run.log", status=0):
    (tools.folder / name).write_text(text)
    done = tools.call("shoal-target", "h100", "--timings", name, status=status)
    return done.stderr if status else json.loads(done.stdout)


def test_nccl_tests_output_becomes_rising_curves(tools):
    rows = ["0 0 float sum -1 0.1", "8 2 float sum -1 9.0", "64 16 float sum -1 4.0"]
    text = log("aa", [*rows, "512 128 float sum -1 12345"])
    text += log("aaaa", ["1024 64 float none -1 7.5"], "alltoall_perf_mpi")
    assert fit(tools, text)["transports"]["nccl"]["calls"] == {
        "all_reduce": {"2": [[8, 6], [64, 6], [512, 12345]]},
        "all_to_all": {"4": [[1024, 7.5]]},
    }


def test_an_old_log_is_known_by_its_files_name(tools):
    text = log("aa", ["64 8 float 5.5"], name="", columns="")
    made = fit(tools, text, "all_gather.txt")
    assert made["transports"]["nccl"]["calls"] == {"all_gather": {"2": [[64, 5.5]]}}
    assert "run.log:6: expected the name of a test" in fit(tools, text, status=1)


def test_a_log_from_two_hosts_sets_the_network(tools):
    size = 1 << 30
    made = fit(tools, log("aabb", [f"{size} 1 float sum -1 200000"]))
    assert made["transports"]["nccl"]["replicas_per_host"] == 2
    report = predict(tools, one_call("all_reduce", size, 4), made, "replicas=4 O0")
    assert report["calls"][0]["predicted_us"] == pytest.approx(200_000, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "run.log: expected the output of nccl-tests"),
        (log("a", ["8 2 float sum -1 9.0"]), "expected the log to list 2 to"),
        (log("aa", ["8 2 float sum -1 nan"]), "run.log:7: expected microseconds"),
        ("op,gpus,bytes,microseconds\r\nall_reduce,2,8\r\n", "run.log:2: expected 4 columns"),
    ],
    ids=["text", "one rank", "nan", "short row"],
)
def test_bad_timings_name_their_line(tools, text, message):
    assert message in fit(tools, text, status=1)


@pytest.mark.parametrize("base", ["cpu", pytest.param("a100", marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_a_measured_target_can_be_compiled_for(tools, base):
    options = ["--measure", "--replicas=2", "--max-bytes=1KiB", "--name=here"]
    tools.call("shoal-target", base, *options, "-o", "here.json")
    made = json.loads((tools.folder / "here.json").read_text())
    curves = made["transports"]["threads" if base == "cpu" else "nccl"]["calls"]
    ((size, us),) = curves["all_reduce"]["2"]
    report = predict(tools, one_call("all_reduce", size, 2), made, "replicas=2 O0")
    assert (size, report["target"]) == (1024, "here")
    assert report["calls"][0]["predicted_us"] >= us * 0.999


def test_calls_are_predicted_at_sizes_left_out_of_the_fit(tools):
    data = ROOT.parent / "shared/data/nccl-timings"
    if not data.is_dir():
        pytest.skip(f"needs the timings in {data}")
    script = [sys.executable, ROOT / "tools/bench/call_times.py", "--json"]
    done = subprocess.run(
        [*script, "--data", data, "--programs", tools.programs], capture_output=True, check=True
    )
    errors = json.loads(done.stdout)
    assert sorted(errors) == ["a100", "h100", "h200"]
    for median, ninetieth in errors.values():
        assert median <= 0.05
        assert ninetieth <= 0.20
