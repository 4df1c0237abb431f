"""Times f32 collectives on the MPI back end, beside MPI's own blocking calls, in 2 processes.

A size is that of the collective's larger buffer. The contenders take turns under the same launcher,
each one's result is checked, and the table gives the median over the rounds, in microseconds.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from collectives import KIB, MIB, OPS, PEER_MALLOC, Case, output_of

SIZES = [64 * KIB, MIB, 16 * MIB]
GRADIENTS, GRADIENT_BYTES = 200, KIB
MAX_COST, MIN_SPEEDUP = 1.1, 3.0

OPEN_MPI = "mpirun.openmpi -n 2 --allow-run-as-root --bind-to core --mca pml ob1"
OPEN_MPI += " --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca btl"
MPICH = "mpirun.mpich -n 2 -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -bind-to core"
# Each has its launcher and the name of its peer.
LINKS = {
    "shared": (f"{OPEN_MPI} self,vader", "openmpi"),
    "tcp": (f"{OPEN_MPI} self,tcp", "openmpi"),
    "mpich": (f"{MPICH} -env UCX_TLS self,sm", "mpich"),
}


@dataclass
class MpiCase(Case):
    link: str

    def launch(self, *command: object) -> str:
        return output_of(*LINKS[self.link][0].split(), *command, GLIBC_TUNABLES=PEER_MALLOC)

    def run_program(self, source: Path, *options: object) -> None:
        self.launch(self.programs / "shoal-run", source, "--backend=mpi", "--replicas=2", *options)

    def time_peer(self, *more: object) -> float:
        """Where MPI has several functions for the op, the fastest counts."""
        peer = self.programs / f"shoal-bench-{LINKS[self.link][1]}"
        return min(map(float, self.launch(peer, self.op, self.size, *more).split()))

    def compare(self, rounds: int) -> tuple[float, float]:
        self.check_shoal()
        samples = [(self.time_shoal(), self.time_peer()) for _ in range(rounds)]
        shoal, peer = (statistics.median(times) for times in zip(*samples, strict=True))
        return shoal, peer


class Gradients(MpiCase):
    """Many small tensors, each with an all-reduce of its own in the program."""

    inputs = GRADIENTS

    def run_shoal(self, *options: object) -> None:
        tensor = f"tensor<{GRADIENT_BYTES // 4}xf32>"
        numbers = range(GRADIENTS)
        arguments = ", ".join(f"%x{n}: {tensor}" for n in numbers)
        types = ", ".join([tensor] * GRADIENTS)
        source = self.scratch / "program.mlir"
        source.write_text(
            f"func.func @main({arguments}) -> ({types}) {{\n"
            + "".join(f"  %y{n} = shoal.all_reduce add %x{n} : {tensor}\n" for n in numbers)
            + f"  return {', '.join(f'%y{n}' for n in numbers)} : {types}\n}}\n"
        )
        self.run_program(source, *options)

    def check_shoal(self) -> None:
        xs = np.random.default_rng(0).random((GRADIENTS, 2, GRADIENT_BYTES // 4), dtype=np.float32)
        words = []
        for n, x in enumerate(xs):
            np.save(self.scratch / f"x{n}.npy", x)
            words += [f"--input={self.scratch}/x{n}.npy", f"--output={self.scratch}/y{n}.npy"]
        self.run_shoal(*words)
        ys = np.stack([np.load(self.scratch / f"y{n}.npy") for n in range(GRADIENTS)])
        if not np.all(ys == xs.sum(1, keepdims=True)):
            sys.exit("error: Shoal's sums of the gradients are wrong")

    def time_peer(self, *more: object) -> float:
        return super().time_peer(GRADIENTS)


def print_row(link: str, what: str, shoal: float, peer: float, goal: str, holds: bool) -> None:
    verdict = f"{goal}: {'holds' if holds else 'MISSED'}"
    print(
        f"{link:<8}{what:<24}{shoal:10.1f}{peer:10.1f}{shoal / peer:10.2f}x  {verdict}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", nargs="+", choices=LINKS, default=["shared", "tcp"])
    parser.add_argument("--ops", nargs="*", choices=OPS, default=OPS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in bytes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    options = parser.parse_args()
    if options.rounds < 1 or any(size < KIB or size % KIB for size in options.sizes):
        parser.error("expected at least one round, and sizes that are multiples of 1024")

    print(f"{'microseconds':<32}{'Shoal':>10}{'MPI':>10}  Shoal/MPI  goal")
    with tempfile.TemporaryDirectory() as scratch:
        folders = options.build / "bin", Path(scratch)
        for link in options.links:
            for op in options.ops:
                for size in options.sizes:
                    shoal, peer = MpiCase(op, size, *folders, link).compare(options.rounds)
                    what, holds = f"{op} {size // KIB} KiB", shoal <= MAX_COST * peer
                    print_row(link, what, shoal, peer, f"at most {MAX_COST}x", holds)
        if "tcp" in options.links:
            case = Gradients("all_reduce", GRADIENTS * GRADIENT_BYTES, *folders, "tcp")
            shoal, peer = case.compare(options.rounds)
            goal = f"{peer / shoal:.1f}x as fast as a call for each; at least {MIN_SPEEDUP:.0f}x"
            what = f"{GRADIENTS} gradients of 1 KiB"
            print_row("tcp", what, shoal, peer, goal, peer >= MIN_SPEEDUP * shoal)


if __name__ == "__main__":
    main()
