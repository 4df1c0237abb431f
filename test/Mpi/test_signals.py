"""A signal to any process, or to the launcher, makes all save the same step."""

import signal

import pytest
from Tools.test_signals import ENDLESS, counting, saved_step

from .launch import wait_until
from .programs import mpi


def test_one_process_gets_the_signal(tools, either, functions):
    either.size = 3
    program = tools.compile(counting("terminateFifth"), *mpi(3))
    words = [program, ["[0,0,0]", "random"], *ENDLESS, functions]
    message = tools.error(*words, tool="shoal-exec")
    assert f"interrupted after step {saved_step(tools)}," in message
    assert saved_step(tools) >= 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_launcher_gets_the_signal(tools, either, functions, number):
    program = tools.compile(counting("hold"), *mpi(2))
    words = [program, "--input=[0,0]", "--input=random", *ENDLESS, functions]
    (tools.folder / "released").touch()
    # The tests may have been started in the background, with SIGINT ignored.
    either.words = ["env", "--default-signal", *either.words]
    with either.start(tools.programs / "shoal-exec", *words) as job:
        wait_until((tools.folder / "held").exists, "steps are being taken")
        job.launcher.send_signal(number)
        job.launcher.wait(60)
        wait_until(lambda: not job.ranks(), "every process has ended")
    assert saved_step(tools) > 0
