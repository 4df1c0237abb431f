"""Times whole Adam steps on 2 replicas and 2 cores, beside PyTorch and JAX.

Each contender has processes of its own, which sleep while another takes its turn.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from contenders.models import MODELS, REPLICAS

# For each, the worker's framework and variant.
CONTENDERS = {
    "shoal": ("shoal", "auto"),
    "shoal-stage-0": ("shoal", "0"),
    "shoal-stage-3": ("shoal", "3"),
    "shoal-from-jax": ("jax", "shoal"),
    "jax": ("jax", "xla"),
    "torch": ("torch", "eager"),
    "torch-compile": ("torch", "compile"),
    "torch-fsdp2": ("torch", "fsdp2"),
}
SHARDED = {"shoal-stage-0", "shoal-stage-3", "torch-fsdp2"}
STEPS_A_TURN = 5
# Rounding differences grow as training goes on, so only the first losses are compared.
COMPARED_STEPS = 6


class Contender:
    def __init__(self, name: str, model: str, folder: Path, stack: contextlib.ExitStack) -> None:
        self.name = name
        framework, variant = CONTENDERS[name]
        environment = os.environ | {
            "SHOAL_CACHE_DIR": str(folder / name),
            "STORE": (folder / f"{name}.store").as_uri(),
            "GLOO_SOCKET_IFNAME": "lo",
            "OPENBLAS_NUM_THREADS": "1",
            "JAX_PLATFORMS": "cpu",
        }
        self.processes = []
        for rank in range(REPLICAS if framework == "torch" else 1):
            process = subprocess.Popen(
                [sys.executable, "-m", "contenders.worker", framework, variant, model],
                cwd=Path(__file__).parent,
                env=environment | {"RANK": str(rank)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self.processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        self.imports_mib = sum(answer["imports_mib"] for answer in self.ask(None))
        self.seconds: list[float] = []
        self.losses: list[float] = []
        self.peak_mib = 0.0
        self.facts = self.ask(1)[0]

    def ask(self, steps: int | None) -> list[dict[str, Any]]:
        for process in self.processes if steps else []:
            print(steps, file=process.stdin, flush=True)
        lines = [process.stdout and process.stdout.readline() for process in self.processes]
        if not all(lines):
            sys.exit(f"{self.name} failed")
        answers = [json.loads(line or "") for line in lines]
        if steps:
            self.losses += np.mean([answer["losses"] for answer in answers], axis=0).tolist()
        return answers

    def take_turn(self) -> None:
        answers = self.ask(STEPS_A_TURN + 1)
        # The first step finds the caches full of another contender's data.
        self.seconds += np.mean([answer["seconds"][1:] for answer in answers], axis=0).tolist()
        self.peak_mib = sum(answer["mib"] for answer in answers)

    @property
    def milliseconds(self) -> float:
        return 1000 * statistics.median(self.seconds)


def show(contenders: list[Contender]) -> None:
    peers = [x.milliseconds for x in contenders if not x.name.startswith("shoal")]
    columns = "ms", "best peer / this", "predicted ms", "pool MB", "peak MiB", "less imports"
    headings = [*columns, "compile s"]
    print(f"  {'':16}" + "".join(f"  {heading:>7}" for heading in headings))
    for x in contenders:
        report = x.facts.get("report", {})
        cells = [
            x.milliseconds,
            min(peers, default=0) / x.milliseconds,
            report.get("predicted_step_us", 0) / 1e3,
            report.get("pool_bytes", 0) / 1e6,
            round(x.peak_mib),
            round(x.peak_mib - x.imports_mib),
            x.facts.get("compile_seconds", 0),
        ]
        texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        row = (
            (text if cell else "").rjust(max(len(heading), 7) + 2)
            for heading, cell, text in zip(headings, cells, texts, strict=True)
        )
        print(f"  {x.name:16}{''.join(row)}")


def compare(model: str, names: list[str], rounds: int) -> None:
    print(model, flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        contenders = [Contender(name, model, Path(folder), stack) for name in names]
        for _ in range(rounds):
            for contender in contenders:
                contender.take_turn()
        for x in contenders:
            found, expected = x.losses[:COMPARED_STEPS], contenders[-1].losses[:COMPARED_STEPS]
            np.testing.assert_allclose(found, expected, rtol=1e-4, err_msg=x.name)
        show(contenders)
        if "shoal" in names:
            seconds = Contender("shoal", model, Path(folder), stack).facts["compile_seconds"]
            print(
                f"  Tracing it and finding it in Shoal's cache takes {seconds:.3f} s.", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:REPLICAS])
    for model in arguments.models:
        left_out = SHARDED if MODELS[model].is_transformer else set()
        compare(model, [x for x in arguments.contenders if x not in left_out], arguments.rounds)


if __name__ == "__main__":
    main()
