"""Times tracing and compiling, for programs at a usual size and at ten times that.

The peer of each time is the same program at a tenth of the size, in the same run. Times are the
processor's, and compiling includes loading. Arguments pick the programs whose names hold them.
"""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import shoal
from growing_programs import PROGRAMS, Growing

OPT = Path(__file__).parents[2] / "build/bin/shoal-opt"
# Ten times the job may take this many times as long before its passes are timed one by one.
SUSPECT = 15


def seconds(program: Growing, n: int) -> tuple[float, float]:
    start = time.process_time()
    text = program.make(n)
    traced = time.process_time()
    shoal.compile(text, **program.options)
    return traced - start, time.process_time() - traced


def slowest_pass(program: Growing, n: int) -> str:
    """By MLIR's own timer, which takes wall time."""
    options = " ".join(f"{key.replace('_', '-')}={x}" for key, x in program.options.items())
    command = [str(OPT), f"--shoal-lower={options}", "--mlir-timing", "--mlir-disable-threading"]
    command += ["--verify-each=false", "--emit-bytecode", "-o", "/dev/null"]
    done = subprocess.run(
        command, input=program.make(n), capture_output=True, text=True, check=True
    )
    passes: Counter[str] = Counter()
    for spent, name in re.findall(r"([\d.]+) \(.*%\) +(\w+Pass)", done.stderr):
        passes[name] += round(1000 * float(spent))
    ((name, milliseconds),) = passes.most_common(1)
    return f"{name} {milliseconds} ms"


def main() -> None:
    os.environ["SHOAL_CACHE_DIR"] = ""
    sys.setrecursionlimit(10_000)
    seconds(PROGRAMS[0], 1)
    columns = ["n", "trace", "10 n", "compile", "10 n", "ratio"]
    print(f"{'seconds':58}" + "".join(f"{column:>8}" for column in columns))
    for program in PROGRAMS:
        if sys.argv[1:] and not any(word in program.name for word in sys.argv[1:]):
            continue
        small, large = seconds(program, program.usual), seconds(program, 10 * program.usual)
        cells = "".join(f"{a:8.2f}{b:8.2f}" for a, b in zip(small, large, strict=True))
        ratio = sum(large) / sum(small)
        culprit = f"  {slowest_pass(program, 10 * program.usual)}" if ratio > SUSPECT else ""
        print(f"{program.name:58}{program.usual:8}{cells}{ratio:7.1f}x{culprit}", flush=True)


if __name__ == "__main__":
    main()
