"""Compiles an Adam step of a 7B-weight transformer for H100s, with no device and no weights."""

import json
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import shoal
from shoal import nn

ROOT = Path(__file__).parents[2]
GIB = 1 << 30
TOKENS = 1024


def trace(replicas: int) -> str:
    """Each replica gets one row of tokens."""
    gpt2, finetune = import_module("gpt2"), import_module("finetune")
    config = gpt2.Config(vocabulary=32000, positions=TOKENS, width=4096, heads=32, layers=34)
    model = gpt2.GPT2(config, shoal.Mesh(data=replicas))
    weights = model.describe(lambda shape, _: np.broadcast_to(np.float32(0), shape))
    state = {"steps": np.int64(0), "mean": weights, "square": weights}
    ids = np.zeros((replicas, TOKENS + 1), np.int64)
    text: str = finetune.training_step(model, nn.Adam()).lower(weights, state, ids)
    return text


def main() -> None:
    sys.path.append(str(ROOT / "docs/examples/gpt2"))
    print("replicas stage  seconds  CPU s  compiler GiB  state GiB  peak GiB  fits (predicted)")
    with tempfile.TemporaryDirectory() as folder:
        source, written = Path(folder, "step.mlir"), Path(folder, "report.json")
        for replicas, stages in ((8, (1, 3)), (512, (3,))):
            source.write_text(trace(replicas))
            for stage in stages:
                command = ["time", "--format=%e %U %M", ROOT / "build/bin/shoal-compile", source]
                command += ["--target=h100", f"--shard-state={stage}", f"--report={written}"]
                command += ["-o", Path(folder, "step.shoal")]
                done = subprocess.run([*map(str, command)], stderr=subprocess.PIPE, check=True)
                seconds, busy, kib = map(float, done.stderr.split()[-3:])
                report = json.loads(written.read_text())
                print(
                    f"{replicas:8}{stage:6}{seconds:9.1f}{busy:7.1f}{kib * 1024 / GIB:14.2f}"
                    f"{report['state_bytes'] / GIB:11.2f}{report['peak_bytes'] / GIB:10.1f}"
                    f"  {'yes' if report['fits_device_memory'] else 'no'}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
