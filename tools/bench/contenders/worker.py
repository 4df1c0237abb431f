"""One process of one contender: `python -m contenders.worker FRAMEWORK VARIANT MODEL`.

It answers each line of its input with a line of JSON. The first line makes it set up and take one
step; each later one is a number of steps to time.
"""

import importlib
import json
import re
import sys
import time
from pathlib import Path

from .models import MODELS


def peak_mib() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    framework, variant, name = sys.argv[1:]
    module = importlib.import_module(f"{__package__}.with_{framework}")
    print(json.dumps({"imports_mib": peak_mib()}), flush=True)
    input()
    step, facts = module.prepare(MODELS[name], variant)
    print(json.dumps(facts | {"losses": [step()]}), flush=True)
    for line in sys.stdin:
        seconds, losses = [], []
        for _ in range(int(line)):
            start = time.perf_counter()
            losses.append(step())
            seconds.append(time.perf_counter() - start)
        print(json.dumps({"seconds": seconds, "losses": losses, "mib": peak_mib()}), flush=True)


if __name__ == "__main__":
    main()
