"""The planner, on problems whose best pool is known."""

import itertools
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
POOL = runpy.run_path(str(ROOT / "tools/bench/pool.py"))
MINIMALLOC = ROOT.parent / "shared/data/minimalloc"
CAPACITY = 1 << 20


def planned_size(buffers, tools):
    offsets, size, _ = POOL["plan"](buffers, tools.programs / "shoal-opt")
    placed = list(zip(buffers, offsets, strict=True))
    assert all(start % 256 == 0 and start + x.size <= size for x, start in placed)
    for (x, x_start), (y, y_start) in itertools.combinations(placed, 2):
        if x.lower < y.upper and y.lower < x.upper:
            assert x_start + x.size <= y_start or y_start + y.size <= x_start
    return size


@pytest.mark.parametrize(("seed", "count"), [(0, 10), (1, 30), (2, 100), (3, 200)])
def test_pieces_of_a_rectangle_nearly_fit_it_again(tools, seed, count):
    assert planned_size(POOL["perfect"](seed, count, CAPACITY), tools) <= 1.1 * CAPACITY


def test_the_search_is_repeatable(tools):
    first, second = (
        POOL["plan"](POOL["perfect"](4, 150), tools.programs / "shoal-opt") for _ in "12"
    )
    assert first == second


@pytest.mark.skipif(not MINIMALLOC.exists(), reason=f"there is no {MINIMALLOC}")
@pytest.mark.parametrize("name", "ABCDEF")
def test_minimallocs_challenging_problems(tools, name):
    assert planned_size(POOL["read"](MINIMALLOC / f"{name}.csv"), tools) <= 1.1 * CAPACITY
