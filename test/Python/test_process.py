"""Threads, signals, forks and the end of the process."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal

from .programs import SUM, run_python


def test_threads_may_call_one_program_at_once():
    program = shoal.compile(SUM, replicas=2)

    def double_ten_times(value):
        x = np.full((2, 3), value, np.float32)
        for _ in range(10):
            x = program(x)
        return np.asarray(x)[0, 0]

    with ThreadPoolExecutor(4) as threads:
        assert_array_equal([*threads.map(double_ten_times, range(64))], 1024 * np.arange(64))


def test_a_forked_child_uses_its_parents_programs_and_arrays():
    assert (
        run_python(
            """
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        program = shoal.compile(SUM, replicas=2)
        x = program(np.ones((2, 3), np.float32))
        if os.fork() == 0:
            print(shoal.compile(SUM.replace("add", "mul"), replicas=2)(program(x)).piece(0))
            sys.exit()
        print(os.wait()[1], program(x).piece(0))
    """,
            env={"SHOAL_CACHE_DIR": ""},
        )
        == "[16. 16. 16.]\n0 [4. 4. 4.]\n"
    )


@pytest.mark.parametrize(
    "work", ["program(x, FOREVER)", "program(x, 1)", "shoal.compile(SUM, replicas=2)"]
)
def test_python_exits_while_a_daemon_thread_works(work):
    script = f"""
        import threading, time
        program, x = shoal.compile(LOOP, replicas=2), np.ones((2, 3), np.float32)

        def work():
            while True:
                {work}

        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
        print("done")
    """
    assert run_python(script, env={"SHOAL_CACHE_DIR": ""}) == "done\n"


def count(what):
    return len(list(Path("/proc/self", what).iterdir()))


def test_many_programs_hold_few_threads_and_files():
    threads, files = count("task"), count("fd")
    programs = [shoal.compile(SUM, replicas=3) for _ in range(200)]
    for program in programs * 2:
        assert program(np.ones((3, 3), np.float32)).piece(2).tolist() == [3] * 3
    assert count("task") - threads <= 64
    assert count("fd") - files <= 32


def test_an_idle_program_sleeps_and_its_threads_end_with_it():
    assert (
        run_python("""
        import time
        from pathlib import Path

        def wait_until(condition):
            while not condition():
                time.sleep(0.01)

        tasks = Path("/proc/self/task")
        before = set(tasks.iterdir())
        program = shoal.compile(SUM, replicas=2)
        program(np.ones((2, 3), np.float32))
        (thread,) = set(tasks.iterdir()) - before
        wait_until(lambda: "(sleeping)" in (thread / "status").read_text())
        del program
        wait_until(lambda: not thread.exists())
        print("ended")
    """)
        == "ended\n"
    )
