"""Runs that are killed and resumed, and the memory of long ones."""

import os
import pty
import re
import signal
import sys
import time

import pytest
from safetensors import safe_open
from Tools.test_long_runs import MEASURE, MIB

from .launch import wait_until
from .programs import DIGITS, DRIFT, digits_inputs, mpi

# Process 1 only sends, both in the program and to the output, so nothing else holds it back.
ONE_WAY = """
func.func @main(%x: tensor<200xf32>, %y: tensor<9000xf32>)
    -> (tensor<200xf32>, tensor<200xf32> {shoal.stream}, tensor<9000xf32>) {
  %one = arith.constant 1 : index
  %sent = shoal.broadcast %x root %one : tensor<200xf32>
  %sum = OP
  return %sent, %x, %sum : tensor<200xf32>, tensor<200xf32>, tensor<9000xf32>
}"""


@pytest.mark.parametrize("op", ["shoal.all_reduce add %y", "arith.negf %y"])
def test_memory_does_not_grow_over_10000_steps(tools, mpirun, op):
    image = tools.compile(ONE_WAY.replace("OP", f"{op} : tensor<9000xf32>"), *mpi(2))
    command = [sys.executable, "-IS", "-c", MEASURE, tools.programs / "shoal-exec", image]
    command += ["--input=random"] * 2 + ["--output=/dev/null"] * 3
    short, long = (
        sorted(map(int, mpirun.run(*command, f"--steps={steps}").stdout.split()))
        for steps in (1000, 10_000)
    )
    print(f"peak bytes of each process: {short} after 1,000 steps, {long} after 10,000")
    assert len(short) == 2
    for before, after in zip(short, long, strict=True):
        assert after < before + MIB


def test_progress_shows_if_mpirun_has_a_terminal(tools, mpirun):
    command = [tools.programs / "shoal-exec", tools.compile(DRIFT, *mpi(2)), "--input=random"]
    command += [f"--steps={10**10}", "--output=/dev/null"]
    mpirun.variables["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    with (
        os.fdopen(screen, "rb", buffering=0) as reader,
        os.fdopen(terminal, "wb"),
        mpirun.start(*command) as quiet,
    ):
        wait_until(quiet.ranks, "the job without a terminal has started")
        seen = bytearray()

        def has_three_lines():
            seen.extend(reader.read(1000) or b"")
            return seen.count(b"left") >= 3

        with mpirun.start(*command, stderr=terminal):
            wait_until(has_three_lines, "progress is shown")
        assert (quiet.scratch / "err").read_text() == ""
    assert re.match(rb"\r\x1b\[Kstep \d+ of 10000000000 \(0%\), .* left\r", seen)


@pytest.mark.parametrize("kills", [2, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_on_four_hosts_change_no_bit(tools, cluster, rng, kills):
    """Every step is saved, so most of the time goes into saves, and so do most kills."""
    inputs = [*digits_inputs(rng, 1)[:4], "random", "random"]
    options = ["--entry=train", "--deterministic"]
    output, checkpoint = tools.folder / "out.safetensors", tools.folder / "ck"
    words = tools.arguments(tools.compile(DIGITS, *options, *mpi(4)), inputs, [output])
    command = [tools.programs / "shoal-exec", *words, "--checkpoint=ck", "--checkpoint-every=1"]

    def saved_step():
        if not checkpoint.exists():
            return 0
        with safe_open(checkpoint, "numpy") as file:
            return int(file.metadata()["step"])

    # The launcher kills the others without delay.
    cluster.variables["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
    for _ in range(kills):
        before = saved_step()
        # However fast the machine, the run is not over when the kill comes.
        with cluster.start(*command, "--steps=1000000") as job:
            wait_until(lambda before=before: saved_step() > before, "a step is saved")
            victim = job.ranks()[rng.integers(4)]
            time.sleep(rng.uniform(0, 0.01))
            os.kill(victim, signal.SIGKILL)
            job.wait(status=None)
        assert not output.exists()

    steps = f"--steps={saved_step() + 10}"
    cluster.run(*command, steps)
    resumed = output.read_bytes()
    with cluster.aside():
        tools.call("shoal-run", DIGITS, *words[1:], *options, "--replicas=4", steps)
    assert resumed == output.read_bytes()
