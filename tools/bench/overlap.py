"""Predicts the communication that a data-parallel step of GPT-2 small exposes on 8 H100s.

The peers are the same step with `-O0`, and with buckets of PyTorch's default size. Nothing is run.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import shoal
from shoal import nn

ROOT = Path(__file__).parents[2]
SCHEDULES = {"-O0": "O0", "25 MiB buckets": "bucket-bytes=25MiB", "default": ""}


def trace_step() -> str:
    """An Adam step in f32 on 8 x 1,024 tokens a replica."""
    sys.path.insert(0, str(ROOT / "docs/examples/gpt2"))
    from finetune import training_step
    from gpt2 import GPT2, Config

    model, adam = GPT2(Config(), shoal.Mesh(data=8)), nn.Adam()
    weights = model.describe(lambda shape, _: np.broadcast_to(np.float32(0), shape))
    ids = np.zeros((8 * 8, 1024 + 1), np.int32)
    return training_step(model, adam).lower(weights, adam.init(weights), ids)


def predict(text: str, options: str, opt: Path = ROOT / "build/bin/shoal-opt") -> Any:
    with tempfile.TemporaryDirectory() as folder:
        lower = f"--shoal-lower=target=h100 shard-state=0 report=report.json {options}"
        subprocess.run([opt, lower, "-o", "/dev/null"], input=text.encode(), cwd=folder, check=True)
        return json.loads(Path(folder, "report.json").read_text())


def main() -> None:
    text = trace_step()
    print(f"{'predicted':16}{'exposed us':>12}{'step us':>10}{'launches':>10}{'peak MB':>10}")
    for name, options in SCHEDULES.items():
        report = predict(text, options)
        print(
            f"{name:16}{report['exposed_comm_us']:12.0f}{report['predicted_step_us']:10.0f}"
            f"{report['launches']:10}{report['peak_bytes'] / 1e6:10.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
