"""Reads names of passes, and prints those that lack a source file or a lit test of that name."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
sources = {path.name for path in (root / "lib").rglob("*.cpp")}
tests = list((root / "test").rglob("*.mlir"))
flags = sys.stdin.read().split()
faults = [] if flags else ["expected the names of passes"]
for flag in flags:
    name = re.sub(r"^(shoal|convert)-", "", flag)
    source = name.title().replace("-", "") + ".cpp"
    if source not in sources:
        faults.append(f"--{flag}: expected {source} below lib")
    own = [test for test in tests if f"{test.stem}-".startswith(f"{name}-")]
    if not any(re.search(rf"RUN:.*{flag}(?![\w-])", test.read_text()) for test in own):
        faults.append(
            f"--{flag}: expected {name}.mlir or {name}-*.mlir below test, with a RUN line for it"
        )
print(*faults, sep="\n")
sys.exit(bool(faults))
