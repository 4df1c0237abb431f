"""With a checkpoint, SIGINT and SIGTERM finish the step and save it."""

import signal
import subprocess
import time

import numpy as np
import pytest
from Mpi.launch import wait_until
from safetensors.numpy import load_file

from .test_checkpoints import metadata

# No run gets that far.
ENDLESS = ["--checkpoint=ck", f"--steps={10**15}", f"--checkpoint-every={10**15}"]
# It keeps the replicas in the same step.
SUM = """%sum = shoal.all_reduce add %y : tensor<4xf32>
    %z = func.call @hold(%sum) : (tensor<4xf32>) -> tensor<4xf32>
    """


def counting(function=None):
    """Counts its steps on each replica, by itself or after a call of `Mpi/Functions.cpp`."""
    call = f"%y = func.call @{function}(%x) : (tensor<4xf32>) -> tensor<4xf32>"
    return f"""
    func.func private @{function}(tensor<4xf32>) -> tensor<4xf32>
    func.func @main(%n: i64 {{shoal.next = 0, shoal.name = "n"}}, %x: tensor<4xf32>) -> i64 {{
      {call if function else ""}
      %one = arith.constant 1 : i64
      %next = arith.addi %n, %one : i64
      return %next : i64
    }}"""


def saved_step(tools):
    """Checks that every replica had taken that many."""
    step = int(metadata(tools.folder / "ck")["step"])
    assert set(load_file(tools.folder / "ck")["n"]) == {step}
    return step


@pytest.fixture
def held(tools, build_dir):
    """A run whose replica 1 is in the middle of its first step."""
    program = tools.compile(counting("hold").replace("%one =", SUM + "%one ="), "--replicas=2")
    command = ["env", "--default-signal", tools.programs / "shoal-exec", program, *ENDLESS]
    command += ["--input=[0,0]", "--input=random", "--output=out.npy"]
    command += [f"--library={build_dir / 'lib/libshoal-test-functions.so'}"]
    with subprocess.Popen(command, cwd=tools.folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until((tools.folder / "held").exists, "replica 1 is in its function")
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_the_step(tools, held, number):
    held.send_signal(number)
    assert f"got {number.name}; saving after this step" in held.stderr.readline()
    (tools.folder / "released").touch()
    assert held.wait(60) == 1
    assert "interrupted after step 1, which 'ck' holds" in held.stderr.read()
    assert saved_step(tools) == 1
    assert not (tools.folder / "out.npy").exists()


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_stops_at_once(tools, held, second):
    held.send_signal(signal.SIGINT)
    assert "got SIGINT" in held.stderr.readline()
    # Any sooner, and the same signal is an echo.
    time.sleep(0.1)
    held.send_signal(second)
    assert held.wait(60) == 1
    assert not (tools.folder / "ck").exists()


@pytest.mark.parametrize("backend", ["threads", pytest.param("nccl", marks=pytest.mark.gpu)])
def test_replicas_that_have_drifted_apart_stop_together(tools, backend):
    program = tools.compile(counting(), "--replicas=3", f"--backend={backend}")
    words = [program, "--input=[0,0,0]", "--input=random", *ENDLESS[:2], "--checkpoint-every=300"]
    with subprocess.Popen([tools.programs / "shoal-exec", *words], cwd=tools.folder) as process:
        try:
            wait_until((tools.folder / "ck").exists, "steps are being taken")
            process.terminate()
            assert process.wait(60) == 1
        finally:
            process.kill()
    steps = saved_step(tools) + 2
    options = ["--checkpoint=ck", f"--steps={steps}"]
    done = tools.run(program, ["[0,0,0]", "random"], *options, tool="shoal-exec")
    np.testing.assert_array_equal(done.outputs[0], [steps] * 3)
