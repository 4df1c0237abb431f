"""Times a training step of one replica on 1, 2, 4, ... threads, up to one for each core.

The replica takes the whole batch. The contenders alternate, and their losses must be equal.
"""

import os
import statistics
import time
from collections.abc import Callable

from contenders.models import MODELS, Model
from contenders.with_shoal import training_step
from shoal import nn

ROUNDS, STEPS = 5, 3


def prepare(model: Model, threads: int) -> Callable[[], float]:
    train = training_step(model, replicas=1, threads=threads)
    weights, *batch = model.data()
    state = nn.Adam().init(weights)

    def step() -> float:
        nonlocal weights, state
        weights, state, loss = train(weights, state, batch)
        return float(loss)

    step()
    return step


def main() -> None:
    counts = [1 << power for power in range(len(os.sched_getaffinity(0)).bit_length())]
    print(f"{'model':12}{'threads':>8}{'ms':>9}{'speed-up':>10}")
    for name in ("wide", "transformer"):
        steps = {threads: prepare(MODELS[name], threads) for threads in counts}
        seconds: dict[int, list[float]] = {threads: [] for threads in counts}
        losses: dict[int, list[float]] = {threads: [] for threads in counts}
        for threads, step in [*steps.items()] * ROUNDS:
            for _ in range(STEPS):
                start = time.perf_counter()
                losses[threads].append(step())
                seconds[threads].append(time.perf_counter() - start)
        for threads in counts:
            if losses[threads] != losses[1]:
                raise SystemExit(f"{name}: the losses on 1 and {threads} threads differ")
            median, alone = statistics.median(seconds[threads]), statistics.median(seconds[1])
            print(f"{name:12}{threads:8}{median * 1e3:9.1f}{alone / median:10.2f}")


if __name__ == "__main__":
    main()
