"""What a long run shows, and the memory that it takes."""

import json
import os
import pty
import re
import signal
import subprocess
import sys

import numpy as np
from safetensors.numpy import save_file

from .packed import packed
from .test_checkpoints import AVERAGE, RANDOM

MIB = 1 << 20


def test_progress_shows_on_a_terminal_and_not_in_a_pipe(tools):
    command = [tools.programs / "shoal-exec", tools.compile(packed(1, 1)), f"--steps={10**10}"]
    command += ["--input=random", "--output=/dev/null"] * 5
    screen, terminal = pty.openpty()
    settings = {"env": os.environ | {"TERM": "xterm"}, "stdout": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, **settings) as piped,
        subprocess.Popen(command, stderr=terminal, **settings) as shown,
    ):
        os.close(terminal)
        try:
            seen = b""
            while seen.count(b"left") < 2:
                seen += os.read(screen, 1000)
        finally:
            piped.send_signal(signal.SIGTERM)
            shown.send_signal(signal.SIGTERM)
        assert piped.stderr.read() == b"shoal-exec: error: interrupted by SIGTERM\n"
        while b"SIGTERM" not in seen:
            seen += os.read(screen, 1000)
    os.close(screen)
    assert re.match(rb"\r\x1b\[Kstep \d+ of 10000000000 \(\d+%\), [\d.]+ steps/s, .* left\r", seen)
    assert b"\nshoal-exec: error" in seen


# A child's peak starts at its parent's size, so the parent is a small process of its own.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def peak_bytes(tools, program, *options):
    command = [sys.executable, "-IS", "-c", MEASURE, tools.programs / "shoal-exec", program]
    return int(subprocess.check_output([*command, *options], cwd=tools.folder))


def test_memory_does_not_grow_over_100000_steps(tools):
    program = tools.compile(AVERAGE)
    options = [*RANDOM, "--checkpoint-every=25000"]
    short, long = (
        peak_bytes(tools, program, *options, f"--checkpoint=ck{steps}", f"--steps={steps}")
        for steps in (25_000, 100_000)
    )
    assert long < short + MIB


def test_saving_and_loading_take_little_more_than_the_report_says(tools):
    shapes = {"w": (1000, 8000), "m": (2000, 4001)}
    tensors = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    save_file(tensors, tools.folder / "in.safetensors")
    program = tools.compile(packed(4, 4, shapes=shapes), "--report=report.json")
    reported = 4 * json.loads((tools.folder / "report.json").read_text())["peak_bytes"]
    assert reported < 1.01 * sum(tensor.nbytes for tensor in tensors.values())
    options = ["--input=in.safetensors", "--input=random", "--output=out.safetensors"]
    for steps in (1, 2):
        peak = peak_bytes(tools, program, *options, "--checkpoint=ck", f"--steps={steps}")
        assert reported < peak < reported + 16 * MIB
