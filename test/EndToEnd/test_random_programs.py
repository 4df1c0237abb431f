"""Random programs give exactly what a NumPy model gives, whatever the options and the route.

`--cases N` runs more of them and `--seed S` others. A failing case keeps its folder, with the
program, the inputs, and the actual and expected outputs.
"""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from .generator import model
from .generator.program import Program


@dataclass
class Options:
    replicas: int
    chunk_bytes: int | None
    optimize: bool
    deterministic: bool
    like_nccl: bool
    backend: str
    shard_state: int | None

    def flags(self):
        return [
            f"--replicas={self.replicas}",
            f"--backend={self.backend}",
            *([f"--chunk-bytes={self.chunk_bytes}"] if self.chunk_bytes else []),
            *([] if self.optimize else ["-O0"]),
            *(["--deterministic"] if self.deterministic else []),
            *(["--capabilities=nccl"] if self.like_nccl else []),
            *([f"--shard-state={self.shard_state}"] if self.shard_state else []),
        ]


def run_directly(tools, text, options):
    return text, "shoal-run", options.flags()


def run_lowered(tools, text, options):
    return tools.lower(text, " ".join(f.lstrip("-") for f in options.flags())), "shoal-run", []


def run_compiled(tools, text, options):
    return tools.compile(text, *options.flags()), "shoal-exec", []


ROUTES = [run_directly, run_lowered, run_compiled]


def pytest_generate_tests(metafunc):
    share = 10 if "assemble" in metafunc.fixturenames else 1
    metafunc.parametrize("case", range(metafunc.config.getoption("cases") // share))


def comparable(array):
    """Every bit counts, but for the payload of a NaN and the sign of a zero that was computed."""
    if array.dtype in [model.DTYPES[name] for name in model.FP8S]:
        return array.view(np.uint8)
    return array if array.dtype.kind in "ib" else model.parts(array).astype(np.float64)


def test_matches_the_model(tools, pytestconfig, case):
    check_case(tools, pytestconfig.getoption("seed"), case, "threads")


def test_kernels_assemble(tools, assemble, case):
    program = Program(random.Random(case), whole_numbers=False)
    options = [f"--replicas={program.replicas}", "--deterministic", "--chunk-bytes=256"]
    tools.compile(program.text, *options, "--backend=nccl", "--ptx=any.ptx")
    if not (tools.folder / "any.ptx").read_text():
        pytest.skip("this program only makes calls")
    assemble(program.text, *options)


def check_case(tools, seed, case, backend, prepare=lambda replicas: None):
    rng = random.Random(f"{seed} {case}")
    # Small whole numbers mostly add up exactly in any order, so that no tolerance is needed.
    deterministic = rng.random() < 0.3
    program = Program(rng, whole_numbers=not deterministic)
    options = Options(
        replicas=program.replicas,
        chunk_bytes=rng.choice([None, None, 1, 72, 256, 1000]),
        optimize=rng.random() < 0.8,
        deterministic=deterministic or program.rounded,
        like_nccl=rng.random() < 0.4,
        backend=backend,
        shard_state=rng.choice([None, None, 1, 3]),
    )
    prepare(program.replicas)
    for position, expected in enumerate(program.outputs):
        tools.save(f"expected{position}.npy", expected)

    route = ROUTES[case % len(ROUTES)]
    source, tool, flags = route(tools, program.text, options)
    flags += ["--steps", program.steps]
    outcome = tools.run(source, program.inputs, *flags, results=len(program.outputs), tool=tool)

    where = (
        f"{route.__name__} {' '.join(options.flags())} --steps={program.steps} in {tools.folder}"
    )
    for position, (got, expected) in enumerate(zip(outcome.outputs, program.outputs, strict=True)):
        if expected.dtype.type.__module__ == "ml_dtypes":
            assert got.dtype == f"V{expected.itemsize}", where
            got = got.view(expected.dtype)
        assert got.dtype == expected.dtype, where
        message = f"result {position} of {where}"
        np.testing.assert_array_equal(comparable(got), comparable(expected), message, strict=True)

    assert outcome.report["pool_bytes"] >= outcome.report["pool_lower_bound_bytes"], where
    for call in outcome.report["calls"] if options.chunk_bytes else []:
        assert call["bytes"] <= max(options.chunk_bytes, 16 * call["group_size"]), where
