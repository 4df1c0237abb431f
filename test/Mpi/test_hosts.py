"""Four hosts, with TCP between them."""

import os
import re
import signal
import time

import pytest

from .launch import wait_until
from .programs import DIGITS, DRIFT, DRIFT_CALL, digits_inputs, mpi

TIMEOUT = 3
# Beyond the timeout: two seconds to call the roll, and much more for a busy machine.
LEEWAY = 20


def test_digits_train_to_the_result_of_one_host(tools, network, cluster, rng):
    inputs, options = digits_inputs(rng, 300), ["--entry=train", "--steps=300", "--deterministic"]
    with cluster.aside():
        expected = tools.run(DIGITS, inputs, *options, "--replicas=4", results=5).outputs
    outputs = tools.run(DIGITS, inputs, *options, *mpi(4), results=5).outputs
    for got, wanted in zip(outputs, expected, strict=True):
        assert got.tobytes() == wanted.tobytes()
    assert outputs[-1][-20:].mean() < outputs[-1][0] / 5
    # Each host has sent at least its gradients.
    assert min(host.bytes_sent() for host in network.hosts) > 300 * inputs[0].nbytes


def break_job(tools, network, cluster, fault):
    """Calls `fault` on a job that is taking steps, and returns what that job then prints."""
    image = tools.compile(DRIFT, *mpi(4))
    words = tools.arguments(image, ["random"], ["out.npy"])
    options = [f"--steps={10**9}", f"--timeout={TIMEOUT}"]
    before = set(tools.folder.iterdir())
    with cluster.start(tools.programs / "shoal-exec", *words, *options) as job:
        wait_until(lambda: network.hosts[2].bytes_sent() > 300_000, "steps are being taken")
        fault(job.ranks())
        start = time.monotonic()
        wait_until(lambda: not job.ranks(), "every process has ended", TIMEOUT + LEEWAY)
        print(f"the processes ended after {time.monotonic() - start:.1f} s")
        done = job.wait(status=None, timeout=LEEWAY)
        print(f"the launcher ended after {time.monotonic() - start:.1f} s\n{done.stderr}")
    assert set(tools.folder.iterdir()) == before
    return done


def test_killing_a_process_ends_the_job(tools, network, cluster):
    break_job(tools, network, cluster, lambda ranks: os.kill(ranks[2], signal.SIGKILL))


@pytest.mark.parametrize("fault", ["stop", "cut"])
def test_a_silent_host_ends_the_job(tools, network, cluster, fault):
    def silence(ranks):
        network.cut(2) if fault == "cut" else os.kill(ranks[2], signal.SIGSTOP)

    done = break_job(tools, network, cluster, silence)
    assert done.returncode == 1
    assert "timed out" in done.stderr
    assert re.search(rf"waited in {DRIFT_CALL} for replicas? [\d, ]*2", done.stderr)
    assert re.search(r"no answer came from replicas? [\d, ]*2", done.stderr)
