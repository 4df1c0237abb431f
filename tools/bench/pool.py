"""Plans pools for static-allocation problems, beside their lower bounds.

The problems are MiniMalloc's CSV files (github.com/google/minimalloc, benchmarks/challenging) in
the folder that SHOAL_POOL_PROBLEMS names, or else random ones that are known to pack perfectly.
"""

import csv
import os
import random
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

OPT = Path(__file__).parents[2] / "build/bin/shoal-opt"


class Buffer(NamedTuple):
    """It is live from `lower` until just before `upper`."""

    lower: int
    upper: int
    size: int


class Plan(NamedTuple):
    offsets: list[int]
    size: int
    lower_bound: int


def read(path: Path) -> list[Buffer]:
    with path.open(newline="") as file:
        return [Buffer(*(int(row[key]) for key in Buffer._fields)) for row in csv.DictReader(file)]


def perfect(seed: int, count: int, capacity: int = 1 << 20) -> list[Buffer]:
    """Cuts a rectangle of time and memory into pieces."""
    rng, pieces = random.Random(seed), [Buffer(0, 1 << 10, capacity)]
    while len(pieces) < count:
        pieces.sort(key=lambda x: (x.upper - x.lower) * x.size)
        lower, upper, size = pieces.pop()
        if rng.random() < 0.5 and upper - lower > 1:
            cut = rng.randrange(lower + 1, upper)
            pieces += [Buffer(lower, cut, size), Buffer(cut, upper, size)]
        else:
            cut = rng.randrange(0, size, 256)
            pieces += [Buffer(lower, upper, part) for part in (cut, size - cut) if part]
    return pieces


def plan(buffers: list[Buffer], opt: Path = OPT) -> Plan:
    lines = []
    events = [(x.lower, True, n) for n, x in enumerate(buffers)]
    for _, is_born, n in sorted(events + [(x.upper, False, n) for n, x in enumerate(buffers)]):
        kind = f"memref<{buffers[n].size}xi8>"
        lines += [f"%b{n} = memref.alloc() : {kind}"] * is_born
        lines.append(f"memref.store %x, %b{n}[%i] : {kind}")
    text = "\n".join(["func.func @main(%x: i8, %i: index) {", *lines, "return", "}"])
    planned = subprocess.check_output([opt, "--shoal-plan-pool"], input=text, text=True)
    by_birth = map(int, re.findall(r"arith.constant (\d+) : index", planned))
    offsets = dict(zip((n for _, _, n in sorted(events)), by_birth, strict=True))
    size, lower_bound = map(int, re.findall(r"shoal.pool_\w*bytes = (\d+)", planned))
    return Plan([offsets[n] for n in range(len(buffers))], size, lower_bound)


def main() -> None:
    if folder := os.environ.get("SHOAL_POOL_PROBLEMS"):
        problems = {path.stem: read(path) for path in sorted(Path(folder).glob("*.csv"))}
    else:
        problems = {f"random {seed}": perfect(seed, 200) for seed in range(6)}
    print(f"{'problem':10}{'buffers':>8}{'pool':>10}{'/ bound':>9}{'seconds':>9}")
    for name, buffers in problems.items():
        start = time.perf_counter()
        _, size, bound = plan(buffers)
        seconds = time.perf_counter() - start
        print(f"{name:10}{len(buffers):8}{size:10}{size / bound:9.3f}{seconds:9.2f}")


if __name__ == "__main__":
    main()
