"""The tools behave among pipes, signals and resource limits."""

import io
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from .programs import echo

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def start(tools):
    """Starts `shoal-exec` on a program, and makes sure that it does not outlive the test."""
    started = []

    def start(program, options, through=(), **settings):
        command = [
            *through,
            tools.programs / "shoal-exec",
            tools.compile(program),
            *options.split(),
        ]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, cwd=tools.folder, **pipes | settings))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def await_steps(process):
    """The replicas' threads start once the drafts of the outputs exist."""
    threads = Path(f"/proc/{process.pid}/task")
    while process.poll() is None and len(list(threads.iterdir())) < 2:
        time.sleep(0.01)


def assert_failed_cleanly(tools, process, message):
    assert process.wait(60) == 1
    assert message in process.stderr.read().decode()
    assert {path.name for path in tools.folder.iterdir()} == {"program.mlir", "program.shoal"}


def test_arrays_pass_through_pipes(tools, start):
    process = start(echo("3xf32"), "--input /dev/stdin --output /dev/stdout --benchmark")
    out, error = process.communicate(tools.save("x.npy", X).read_bytes(), 60)
    assert process.returncode == 0
    stream = io.BytesIO(out)
    np.testing.assert_array_equal(np.load(stream), X)
    assert not stream.read()
    assert error.startswith(b"median step: ")


def test_an_output_may_be_an_input(tools):
    first, second = tools.save("a.npy", X), tools.save("b.npy", -X)
    outputs = ["--output", second, "--output", first]
    tools.run(echo("3xf32", "3xf32"), [first, second], *outputs, results=0)
    np.testing.assert_array_equal([np.load(first), np.load(second)], [-X, X])


def test_many_streams_need_few_descriptors(tools, start):
    count, options = 100, "--steps 2"
    for i in range(count):
        options += f" --input {tools.save(f'x{i}.npy', X.T + i).name} --output y{i}.npy"
    program = echo(*[("f32", "shoal.stream", "shoal.stream")] * count)
    assert start(program, options, ["prlimit", "--nofile=16"]).wait(60) == 0
    for i in range(count):
        np.testing.assert_array_equal(np.load(tools.folder / f"y{i}.npy"), X.T[:2] + i)


def test_a_stream_is_never_resident_whole(tools, start):
    np.lib.format.open_memmap(tools.folder / "x.npy", "w+", np.int8, (1024, 2, 65536))
    program = echo(("65536xi8", "shoal.stream", "shoal.stream"))
    process = start(program, "--input x.npy --output /dev/stdout --steps 1024")
    # The first byte comes after the last step, and the tool then waits for its reader.
    assert process.stdout.read(1)
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak_kib = int(status.split("VmHWM:")[1].split()[0])
    assert peak_kib < 32 * 1024


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_file(tools, start, number):
    options = f"--input random --output y.npy --report r.json --steps {10**15}"
    process = start(echo("3xf32"), options, ["env", "--default-signal"])
    await_steps(process)
    process.send_signal(number)
    assert_failed_cleanly(tools, process, "interrupted")


def test_no_room_for_an_output_is_an_error(tools, start):
    options = "--input random --output y.npy"
    process = start(echo("1000000xf32"), options, ["prlimit", "--fsize=1000000"])
    assert_failed_cleanly(tools, process, "cannot write 'y.npy': file too large")


def test_a_reader_that_has_gone_is_an_error(tools, start):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(echo("3xf32"), "--input random --report r.json", stdout=writer)
    os.close(writer)
    assert_failed_cleanly(tools, process, "cannot write to standard output")


def test_a_closed_standard_output_is_an_error(tools, start):
    process = start(echo("3xf32"), "--input random", ["sh", "-c", 'exec "$@" >&-', "sh"])
    assert_failed_cleanly(tools, process, "cannot write to standard output")
