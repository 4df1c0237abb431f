"""Packs what a GPU host needs to check Shoal into a folder, and a .tar.gz beside it."""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
from case import Array, Case
from compute_cases import compute_cases
from replicated_cases import replicated_cases

HERE = Path(__file__).resolve().parent
SCRIPTS = ["run.py", "launch.py", "answers.py"]
PROGRAMS = ["shoal-exec", "shoal-nccl-peer"]
KIB, MIB = 1 << 10, 1 << 20
TIMED_OPS = ["all_reduce", "reduce_scatter", "all_gather"]
# For each replica: a size that shows the latency, and one that shows the bandwidth.
SMALL_PIECE, LARGE_PIECE = 4 * KIB, 8 * MIB


def call(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: `{' '.join(words)}` failed")
    return done.stdout


def save(path: Path, array: Array) -> None:
    if array.dtype.type.__module__ == "ml_dtypes":
        array = np.asarray(array).view(f"V{array.itemsize}")
    np.save(path, np.asarray(array, order="C"))


class Bundle:
    def __init__(self, root: Path, programs: Path) -> None:
        self.root, self.programs = root, programs

    def compile(self, name: str, replicas: int, text: str, flags: list[str]) -> dict[str, Any]:
        """Keeps the source too, so that a failure can be looked into."""
        folder = self.root / f"{replicas}-replicas" / name
        folder.mkdir(parents=True)
        flags = [f"--replicas={replicas}", "--backend=nccl", *flags]
        (source := folder / "program.mlir").write_text(f"// {' '.join(flags)}\n{text}")
        call(self.programs / "shoal-compile", source, "-o", folder / "program.shoal", *flags)
        return {"folder": str(folder.relative_to(self.root)), "replicas": replicas}

    def add_case(self, case: Case) -> dict[str, Any]:
        entry = self.compile(case.name, case.replicas, case.text, case.flags)
        for position, array in enumerate(case.inputs):
            save(self.root / entry["folder"] / f"input{position}.npy", array)
        for position, answer in enumerate(case.answers):
            save(self.root / entry["folder"] / f"answer{position}.npy", answer.array)
        answers = [{"label": one.label, "tolerance": one.tolerance} for one in case.answers]
        entry |= {"steps": case.steps, "inputs": len(case.inputs), "answers": answers}
        return entry | {"quick": case.quick}

    def add_timing(self, op: str, replicas: int, piece_bytes: int) -> dict[str, Any]:
        size = piece_bytes * replicas
        whole, piece = (f"tensor<{count // 4}xf32>" for count in (size, piece_bytes))
        operand, result, head = {
            "all_reduce": (whole, whole, f"add %x : {whole}"),
            "reduce_scatter": (whole, piece, f"add %x : {whole} -> {piece}"),
            "all_gather": (piece, whole, f"%x : {piece} -> {whole}"),
        }[op]
        text = f"func.func @main(%x: {operand}) -> {result} {{\n"
        text += f"  %y = shoal.{op} {head}\n  return %y : {result}\n}}\n"
        entry = self.compile(f"{op}-{size // KIB}KiB", replicas, text, [])
        small = piece_bytes == SMALL_PIECE
        quick = small and op == TIMED_OPS[0]
        return entry | {"op": op, "bytes": size, "small": small, "quick": quick}

    def fill(self, counts: list[int], quick: bool) -> None:
        self.root.mkdir(parents=True)
        for name in SCRIPTS:
            shutil.copy(HERE / name, self.root)
        for name in PROGRAMS:
            call("strip", self.programs / name, "-o", self.root / name)
        cases = compute_cases() + [case for count in counts for case in replicated_cases(count)]
        contents = {
            "version": call(self.programs / "shoal-exec", "--version").split()[-1],
            "cases": [self.add_case(case) for case in cases if case.quick or not quick],
            "timings": [
                self.add_timing(op, count, piece)
                for count in counts
                for op in (TIMED_OPS[:1] if quick else TIMED_OPS)
                for piece in ([SMALL_PIECE] if quick else [SMALL_PIECE, LARGE_PIECE])
            ],
        }
        (self.root / "cases.json").write_text(json.dumps(contents, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-check", description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--into", type=Path, help="where to make gpu-check/ (the build's folder)")
    parser.add_argument("--replicas", type=int, nargs="+", choices=range(2, 9), default=range(2, 9))
    parser.add_argument("--quick", action="store_true", help="pack only the quick mode's cases")
    parser.add_argument("--limit-mib", type=float, default=30, help="of the folder's size (30)")
    options = parser.parse_args()

    target = (options.into or options.build) / "gpu-check"
    archive = target.with_suffix(".tar.gz")
    archive.unlink(missing_ok=True)
    if target.exists():
        shutil.rmtree(target)
    Bundle(target, options.build / "bin").fill(sorted(set(options.replicas)), options.quick)
    size = sum(path.stat().st_size for path in target.rglob("*")) / MIB
    if size >= options.limit_mib:
        shutil.rmtree(target)
        sys.exit(f"error: expected less than {options.limit_mib:g} MiB, but packed {size:.1f}")
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(target, target.name)
    print(f"Packed {size:.1f} MiB into {target} and {archive.name}.")
    print("Copy either to the GPU host, and there run: python3 gpu-check/run.py")


if __name__ == "__main__":
    main()
