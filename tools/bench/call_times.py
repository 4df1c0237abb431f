"""How far predicted times of calls are from measured ones that the fit has not seen.

Each size but the least and the largest is left out in turn, so that its neighbours in the fit are
a factor of 16 apart. The built-in targets, which have every size, have gaps of a factor of 4.
"""

import argparse
import csv
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def program(rows: list[dict[str, str]]) -> str:
    """Returns a function that makes the call of each row, in their order."""
    arguments, lines, types = [], [], []
    for i, row in enumerate(rows):
        op, size, count = row["op"], int(row["gpus"]), int(row["bytes"]) // 2
        given = f"tensor<{count // size if op == 'all_gather' else count}xf16>"
        made = f"tensor<{count // size if op == 'reduce_scatter' else count}xf16>"
        words = {"all_gather": "{}", "all_to_all": "{} split 0 concat 0"}.get(op, "add {}")
        signature = given if op == "all_reduce" else f"{given} -> {made}"
        call = f"shoal.{op} {words.format(f'%x{i}')} over <consecutive {size}> : {signature}"
        arguments.append(f"%x{i}: {given}")
        lines.append(f"%y{i} = {call}\n")
        types.append(made)
    results = ", ".join(f"%y{i}" for i in range(len(rows)))
    head = f"func.func @main({', '.join(arguments)}) -> ({', '.join(types)})"
    return f"{head} {{\n{''.join(lines)}return {results} : {', '.join(types)}\n}}"


def find_errors(table: Path, programs: Path, folder: Path) -> list[float]:
    rows = list(csv.DictReader(table.read_text().splitlines()))
    errors = []
    for size in sorted({row["bytes"] for row in rows}, key=int)[1:-1]:
        kept = [",".join(row.values()) for row in rows if row["bytes"] != size]
        left_out = [row for row in rows if row["bytes"] == size]
        (folder / "kept.csv").write_text("\n".join([",".join(rows[0]), *kept]))
        (folder / "calls.mlir").write_text(program(left_out))
        lower = "--shoal-lower=replicas=8 O0 target=fit.json report=report.json"
        for tool, *words in (
            ["shoal-target", table.stem, "--timings=kept.csv", "-o", "fit.json"],
            ["shoal-opt", "calls.mlir", lower, "-o", "/dev/null"],
        ):
            subprocess.run([programs.resolve() / tool, *words], cwd=folder, check=True)
        calls = json.loads((folder / "report.json").read_text())["calls"]
        predicted = {(call["op"], call["group_size"]): call["predicted_us"] for call in calls}
        errors += [
            abs(predicted[row["op"], int(row["gpus"])] / float(row["microseconds"]) - 1)
            for row in left_out
        ]
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data/nccl-timings")
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for table in sorted(options.data.glob("*.csv")):
            errors = find_errors(table, options.programs, Path(folder))
            figures[table.stem] = statistics.median(errors), statistics.quantiles(errors, n=10)[8]
    if options.json:
        print(json.dumps(figures))
    elif not figures:
        print(f"skipped: no timings in {options.data}")
    else:
        print("| Target | Median error | 90th percentile |\n|---|---|---|")
        for name, (median, ninetieth) in figures.items():
            print(f"| {name} | {median:.1%} | {ninetieth:.1%} |")


if __name__ == "__main__":
    main()
