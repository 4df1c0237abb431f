#!/usr/bin/env python3
"""Checks Shoal on this machine's GPUs against stored answers, then times it beside plain NCCL.

It needs Python 3.10, NVIDIA's driver, NCCL and cuBLAS. CUDA_VISIBLE_DEVICES chooses the GPUs.
What it prints also goes to gpu-check.txt, in the folder $OUT or else the current one.
"""

import argparse
import json
import os
import re
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from answers import difference
from launch import CheckError, launch

BUNDLE = Path(__file__).resolve().parent
EXEC, PEER = BUNDLE / "shoal-exec", BUNDLE / "shoal-nccl-peer"
DRIVER_VERSION = Path("/proc/driver/nvidia/version")
# How many processes share the GPU of a machine that has only one.
SHARING = [2, 4]

# An entry of cases.json, which pack.py writes.
Entry = dict[str, Any]


def fields(output: str, name: str) -> list[str]:
    """Picks the peer's lines from among NCCL's messages."""
    if found := re.findall(f"^{name}: (.*)", output, re.MULTILINE):
        return found
    raise CheckError(f"expected a line '{name}: ...', but found:\n{output}")


class Check:
    def __init__(self, options: argparse.Namespace, log: TextIO, scratch: Path) -> None:
        self.options, self.log, self.scratch = options, log, scratch
        self.deadline = time.monotonic() + options.total_seconds
        self.passed = self.failed = 0
        self.gpus: list[str] = []

    def say(self, text: str) -> None:
        for stream in self.log, sys.stdout:
            print(text, file=stream, flush=True)

    def attempt(self, label: str, action: Callable[[], str]) -> None:
        start = time.monotonic()
        try:
            verdict, detail = "ok", f": {action()}"
            self.passed += 1
        except (CheckError, OSError, SyntaxError, ValueError) as error:
            verdict, detail = "FAILED", "\n" + textwrap.indent(str(error), " " * 8)
            self.failed += 1
        self.say(f"{verdict:<7} {label} [{time.monotonic() - start:.1f} s]{detail}")

    def start(self, command: list[object], processes: int) -> str:
        seconds = min(self.options.case_seconds, self.deadline - time.monotonic())
        if processes > max(1, len(self.gpus)):
            command = [*command, "--share-gpus"]
        return launch(command, processes, seconds, self.scratch)

    def execute(self, entry: Entry, words: list[str], processes: int) -> None:
        # Shoal's own timeout comes first, since its message says what it was waiting for.
        timeout = f"--timeout={0.75 * self.options.case_seconds}"
        self.start([EXEC, BUNDLE / entry["folder"] / "program.shoal", timeout, *words], processes)

    def describe(self) -> str:
        output = self.start([PEER, "describe"], 1)
        lines, self.gpus = fields(output, "versions"), fields(output, "gpu")
        lines += [f"GPU {number}: {gpu}" for number, gpu in enumerate(self.gpus)]
        if DRIVER_VERSION.exists():
            lines.append(DRIVER_VERSION.read_text().partition("\n")[0])
        return "\n        ".join(lines)

    def compare(self, case: Entry, processes: int) -> str:
        folder = BUNDLE / case["folder"]
        outputs = [self.scratch / f"result{i}.npy" for i in range(len(case["answers"]))]
        for output in outputs:
            output.unlink(missing_ok=True)
        words = [f"--input={folder}/input{i}.npy" for i in range(case["inputs"])]
        words += [f"--steps={case['steps']}", *(f"--output={output}" for output in outputs)]
        self.execute(case, words, processes)
        faults = [
            f"{case['folder']}/answer{i}.npy, {answer['label']}: {fault}"
            for i, answer in enumerate(case["answers"])
            if (fault := difference(outputs[i], folder / f"answer{i}.npy", answer["tolerance"]))
        ]
        if faults:
            raise CheckError("\n".join(faults))
        return f"{len(outputs)} results"

    def measure(self, timing: Entry) -> str:
        replicas, report = timing["replicas"], self.scratch / "report.json"
        words = ["--input=random", "--output=/dev/null", "--benchmark", f"--report={report}"]
        self.execute(timing, words, replicas)
        shoal = json.loads(report.read_text())["measured_step_us"]
        flags = [f"--replicas={replicas}", f"--bytes={timing['bytes']}"]
        output = self.start([PEER, timing["op"], *flags], replicas)
        plain = float(fields(output, "microseconds")[0])
        return f"Shoal/NCCL = {shoal / plain:.2f} ({shoal:.1f} us / {plain:.1f} us)"

    def choose_counts(self, packed: set[int]) -> list[int]:
        """Returns the numbers of replicas to run, besides 1."""
        present = len(self.gpus)
        fitting = [count for count in packed if 1 < count <= present]
        counts = SHARING if present == 1 else [max(fitting, default=present)]
        if not packed.issuperset(counts):
            self.failed += 1
            self.say(f"FAILED  expected cases for {counts} replicas, but found {sorted(packed)}")
            return []
        if present == 1:
            self.say("There is one GPU, which 2 and then 4 processes will share.")
        elif counts[0] < present:
            self.say(f"{present - counts[0]} of {present} GPUs are left unused: no case has more.")
        return counts

    def run(self) -> None:
        contents = json.loads((BUNDLE / "cases.json").read_text())
        self.say(f"Shoal {contents['version']}, {time.strftime('%Y-%m-%d %H:%M %Z')}")
        self.attempt("machine", self.describe)
        if not self.gpus:
            return
        simulated = self.gpus[0].startswith("Simulated")
        if simulated:
            self.say("These GPUs are SIMULATED, so this run says nothing about real ones.")
        counts = self.choose_counts({case["replicas"] for case in contents["cases"]})

        for case in contents["cases"]:
            replicas = case["replicas"]
            if replicas not in [1, *counts] or (self.options.quick and not case["quick"]):
                continue
            if replicas <= len(self.gpus):
                self.attempt(f"{case['folder']}, threads", partial(self.compare, case, 1))
            if replicas > 1:
                self.attempt(f"{case['folder']}, processes", partial(self.compare, case, replicas))

        meaningless = simulated or len(self.gpus) == 1
        self.say("Timings, with a process for each replica. A ratio below 1 favours Shoal.")
        if meaningless:
            why = "the GPUs are simulated" if simulated else "the processes share one GPU"
            self.say(f"These timings MEAN NOTHING, because {why}. Large sizes are left out.")
        for timing in contents["timings"]:
            wanted = timing["quick"] if self.options.quick else timing["small"] or not meaningless
            if wanted and timing["replicas"] in counts:
                self.attempt(timing["folder"], partial(self.measure, timing))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run only a few cases")
    parser.add_argument("--case-seconds", type=float, default=120, help="limit of one run (120)")
    parser.add_argument("--total-seconds", type=float, default=540, help="limit of them all (540)")
    options = parser.parse_args()
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: sys.exit("run.py: interrupted"))

    results = Path(os.environ.get("OUT", "")) / "gpu-check.txt"
    try:
        results.parent.mkdir(parents=True, exist_ok=True)
        with results.open("w") as log, tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
            check = Check(options, log, Path(scratch))
            check.run()
            check.say(f"{check.passed} passed, {check.failed} failed")
    except OSError as error:
        sys.exit(f"run.py: error: {error}")
    return 1 if check.failed else 0


if __name__ == "__main__":
    sys.exit(main())
