"""Times f32 collectives on 2 replicas, beside Open MPI, MPICH and a bare two-thread loop.

A size is that of the collective's larger buffer. The contenders take turns, each one's result is
checked, and the table gives the median over the rounds, in microseconds. An MPI library's figure
is that of its best set-up.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

KIB, MIB = 1 << 10, 1 << 20
OPS = ["all_reduce", "reduce_scatter", "all_gather"]
SIZES = [KIB, 64 * KIB, MIB, 8 * MIB, 16 * MIB, 64 * MIB]

# Ranks are pinned and share memory. Open MPI can copy through the kernel or through a shared
# buffer, and each is the faster at some sizes.
OPEN_MPI = (
    "mpirun.openmpi -n 2 --allow-run-as-root --bind-to core --mca pml ob1 --mca btl self,vader"
)
PEERS = [
    ("Open MPI", f"{OPEN_MPI} --mca btl_vader_single_copy_mechanism cma", "openmpi"),
    ("Open MPI", f"{OPEN_MPI} --mca btl_vader_single_copy_mechanism none", "openmpi"),
    ("MPICH", "mpirun.mpich -n 2 -launcher fork -bind-to core -env UCX_TLS self,sm", "mpich"),
    ("floor", "", "floor"),
]
# Otherwise the libraries' temporaries would be mapped and faulted in anew for every large call.
PEER_MALLOC = (
    f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 32}:glibc.malloc.hugetlb=1"
)


def output_of(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)
    except OSError as error:
        sys.exit(f"error: {error}; `tools/dev bench` builds this benchmark and installs its peers")
    if done.returncode != 0:
        sys.exit(f"error: `{' '.join(words)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Case:
    op: str
    size: int
    programs: Path
    scratch: Path
    inputs = 1

    def elements(self, halved_by: str) -> int:
        return self.size // (8 if self.op == halved_by else 4)

    def run_shoal(self, *options: object) -> None:
        operand, result = (
            f"tensor<{self.elements(op)}xf32>" for op in ["all_gather", "reduce_scatter"]
        )
        kind = "" if self.op == "all_gather" else "add"
        types = operand if self.op == "all_reduce" else f"{operand} -> {result}"
        source = self.scratch / "program.mlir"
        source.write_text(
            f"func.func @main(%x: {operand}) -> {result} {{\n"
            f"  %y = shoal.{self.op} {kind} %x : {types}\n"
            f"  return %y : {result}\n"
            "}\n"
        )
        self.run_program(source, *options)

    def run_program(self, source: Path, *options: object) -> None:
        output_of(self.programs / "shoal-run", source, "--replicas", 2, *options)

    def check_shoal(self) -> None:
        x = np.random.default_rng(0).random((2, self.elements("all_gather")), dtype=np.float32)
        np.save(self.scratch / "x.npy", x)
        self.run_shoal("--input", self.scratch / "x.npy", "--output", self.scratch / "y.npy")
        whole = x.ravel() if self.op == "all_gather" else x[0] + x[1]
        expected = whole.reshape(2, -1) if self.op == "reduce_scatter" else np.stack([whole] * 2)
        if not np.array_equal(np.load(self.scratch / "y.npy"), expected):
            sys.exit(f"error: Shoal's {self.op} of {self.size} bytes is wrong")

    def time_shoal(self) -> float:
        report = self.scratch / "report.json"
        self.run_shoal(*["--input=random"] * self.inputs, "--benchmark", "--report", report)
        return float(json.loads(report.read_text())["measured_step_us"])

    def measure(self, rounds: int) -> dict[str, float]:
        """Returns each contender's microseconds."""
        samples: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        for _ in range(rounds):
            samples["Shoal", "", 0].append(self.time_shoal())
            for name, launcher, program in PEERS:
                command = [*launcher.split(), self.programs / f"shoal-bench-{program}"]
                lines = output_of(*command, self.op, self.size, GLIBC_TUNABLES=PEER_MALLOC).split()
                for function, line in enumerate(lines):
                    samples[name, launcher, function].append(float(line))
        best: dict[str, float] = {}
        for (name, _launcher, _function), times in samples.items():
            best[name] = min(best.get(name, np.inf), statistics.median(times))
        return best

    def goals(self, speedup: float, over_floor: float) -> dict[str, bool]:
        least = 1.0 if self.size < 64 * KIB else 1.1 if self.op == "all_gather" else 2.0
        goals = {f"{least}x MPI": speedup >= least}
        if self.op == "all_reduce" and self.size >= MIB:
            goals["1.25x floor"] = over_floor <= 1.25
        return goals


def print_row(case: Case, rounds: int) -> None:
    case.check_shoal()
    times = case.measure(rounds)
    speedup = min(times["Open MPI"], times["MPICH"]) / times["Shoal"]
    over_floor = times["Shoal"] / times["floor"]
    goals = case.goals(speedup, over_floor)
    size = f"{case.size // MIB} MiB" if case.size >= MIB else f"{case.size // KIB} KiB"
    cells = "".join(f"{time:11.2f}" for time in times.values())
    verdicts = ", ".join(f"{goal}: {'holds' if met else 'MISSED'}" for goal, met in goals.items())
    print(
        f"{case.op:<15}{size:>7}{cells}{speedup:10.2f}x{over_floor:12.2f}x  {verdicts}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", choices=OPS, default=OPS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in bytes")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    options = parser.parse_args()
    if options.rounds < 1 or any(size < KIB or size % KIB for size in options.sizes):
        parser.error("expected at least one round, and sizes that are multiples of 1024")

    names = "".join(f"{name:>11}" for name in ["Shoal", "Open MPI", "MPICH", "floor"])
    print(f"{'microseconds':<22}{names}  MPI/Shoal  Shoal/floor  goals")
    with tempfile.TemporaryDirectory() as scratch:
        for op in options.ops:
            for size in options.sizes:
                print_row(Case(op, size, options.build / "bin", Path(scratch)), options.rounds)


if __name__ == "__main__":
    main()
