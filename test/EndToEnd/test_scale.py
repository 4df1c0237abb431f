"""Programs too large for every run of the tests; `tools/dev slow` runs them."""

import json
import math
import subprocess

import numpy as np
import pytest

from .training import adam_training, make_weights

pytestmark = pytest.mark.slow

MIB = 1 << 20
REPLICAS = 2


def gpt2_small_shapes():
    width = 768
    norm = [(width,), (width,)]

    def linear(inputs, outputs):
        return [(inputs, outputs), (outputs,)]

    attention = [*norm, *linear(width, 3 * width), *linear(width, width)]
    perceptron = [*norm, *linear(width, 4 * width), *linear(4 * width, width)]
    return [(50257, width), (1024, width), *(attention + perceptron) * 12, *norm]


def sgd_step(shapes, *, interleaved):
    types = [f"tensor<{'x'.join(map(str, shape))}xf32>" for shape in shapes]
    weights, gradients, means, updates = [], [], [], []
    for i, type_ in enumerate(types):
        weights.append(f"%w{i}: {type_} {{shoal.shared = #shoal.group<all>, shoal.next = {i}}}")
        gradients.append(f"%g{i}: {type_}")
        means.append(f"%mean{i} = shoal.all_reduce mean %g{i} : {type_}\n")
        updates.append(f"""
            %rate{i} = arith.constant dense<0.25> : {type_}
            %step{i} = arith.mulf %rate{i}, %mean{i} : {type_}
            %new{i} = arith.subf %w{i}, %step{i} : {type_}\n""")
    body = map(str.__add__, means, updates) if interleaved else means + updates
    results = ", ".join(f"%new{i}" for i in range(len(types)))
    return f"""func.func @main({", ".join(weights + gradients)}) -> ({", ".join(types)}) {{
        {"".join(body)}
        return {results} : {", ".join(types)}
    }}"""


def sgd_data(position, shape):
    """Whole numbers, so that the step is exact."""
    rng = np.random.default_rng(position)
    rows = rng.integers(-100, 100, (1 + REPLICAS, *shape), np.int8).astype(np.float32)
    return rows[0], rows[1:]


def peak_bytes(*command):
    """The most memory that the command had resident.

    A child of this process would start its count from ours; one of GNU time starts afresh.
    """
    command = ["time", "--format=%M", *map(str, command)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    return 1024 * int(done.stderr.split()[-1])


@pytest.mark.parametrize("interleaved", [False, True], ids=["reduce_first", "interleaved"])
def test_gpt2_sgd_step_needs_64_mib_beyond_weights_and_gradients(tools, interleaved):
    shapes, steps = gpt2_small_shapes(), 2
    parameters = sum(map(math.prod, shapes))
    assert (len(shapes), parameters) == (148, 124_439_808)
    weights, gradients = [], []
    for i, shape in enumerate(shapes):
        weight, gradient = sgd_data(i, shape)
        weights.append(tools.save(f"w{i}.npy", weight))
        gradients.append(tools.save(f"g{i}.npy", gradient))
    outputs = [tools.folder / f"new{i}.npy" for i in range(len(shapes))]

    program = sgd_step(shapes, interleaved=interleaved)
    peak = peak_bytes(
        tools.programs / "shoal-run",
        *tools.arguments(program, weights + gradients, outputs),
        *["--replicas", REPLICAS, "--steps", steps, "--chunk-bytes", 8 * MIB],
        # Sharded, the weights would take less room and hide a larger pool.
        *["--shard-state", 0],
    )

    for i, shape in enumerate(shapes):
        weight, gradient = sgd_data(i, shape)
        assert np.array_equal(np.load(outputs[i]), weight - steps * 0.25 * gradient.mean(0)), i
    # The peak is the whole process's, so the compiler counts too.
    beyond = peak / REPLICAS - 2 * 4 * parameters
    print(f"peak {peak / MIB:.0f} MiB: {beyond / MIB:.1f} MiB a replica beyond the tensors")
    assert beyond <= 64 * MIB


HUGE = 2**31 + 1001
PIECE = math.ceil(HUGE / REPLICAS)
# Each replica's data repeats with a prime period, so a misplaced part shows.
PERIOD = 1_000_003
PATTERNS = np.random.default_rng(0).integers(-128, 128, (REPLICAS, PERIOD), np.int8)
TOTAL = PATTERNS[0] + PATTERNS[1]


def save_repeated(path, count):
    rows = np.lib.format.open_memmap(path, "w+", np.int8, (REPLICAS, count))
    for start in range(0, count, PERIOD):
        rows[:, start : start + PERIOD] = PATTERNS[:, : count - start]
    rows.flush()


def repeats(array, pattern):
    starts = range(0, len(array), PERIOD)
    return all(np.array_equal(array[i : i + PERIOD], pattern[: len(array) - i]) for i in starts)


@pytest.fixture(params=[4096 * MIB, 96 * MIB], ids=["whole", "chunked"])
def run_huge(request, tools):
    """Runs one collective from `count` to `result_count` bytes, and maps its result."""
    chunk_bytes = request.param

    def run(op, count, result_count):
        before, after = f"tensor<{count}xi8>", f"tensor<{result_count}xi8>"
        program = f"""func.func @main(%x: {before}) -> {after} {{
          %y = shoal.{op} %x : {before} {f"-> {after}" if after != before else ""}
          return %y : {after}
        }}"""
        source, output = tools.folder / "x.npy", tools.folder / "y.npy"
        save_repeated(source, count)
        options = ["--replicas", REPLICAS, "--chunk-bytes", chunk_bytes]
        report = tools.folder / "report.json"
        arguments = tools.arguments(program, [source], [output])
        tools.call("shoal-run", *arguments, *options, "--report", report, timeout=600)
        largest = max(call["bytes"] for call in json.loads(report.read_text())["calls"])
        assert (largest > 2**31) == (chunk_bytes > 2**31)
        result = np.load(output, mmap_mode="r")
        assert result.shape == (REPLICAS, result_count)
        return result

    yield run
    # Even after a failure these are too large to keep.
    for path in tools.folder.glob("*.npy"):
        path.unlink()


def test_all_reduce_of_more_than_2_to_the_31_elements(run_huge):
    for row in run_huge("all_reduce add", HUGE, HUGE):
        assert repeats(row, TOTAL)


def test_reduce_scatter_of_more_than_2_to_the_31_elements(run_huge):
    first, second = run_huge("reduce_scatter add", HUGE, PIECE)
    assert repeats(first, TOTAL)
    assert repeats(second[:-1], np.roll(TOTAL, -PIECE))
    assert second[-1] == 0


def test_all_gather_of_more_than_2_to_the_31_elements(run_huge):
    for row in run_huge("all_gather", PIECE, HUGE):
        assert repeats(row[:PIECE], PATTERNS[0])
        assert repeats(row[PIECE:], PATTERNS[1])


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_sharded_state_takes_the_memory_that_is_reported(tools, rng, stage):
    weights, replicas = make_weights(rng, [1000] * 9), 4
    image = tools.compile(adam_training(rng, weights, replicas).trace(), "--shard-state", stage)
    arguments = 3 * len(weights) + 2
    outputs = [tools.folder / f"new{i}.npy" for i in range(arguments - 1)]
    report = tools.folder / "report.json"
    words = tools.arguments(image, ["random"] * arguments, outputs)
    peak = peak_bytes(tools.programs / "shoal-exec", *words, "--steps=2", "--report", report)
    reported = replicas * json.loads(report.read_text())["peak_bytes"]
    print(f"peak {peak / MIB:.0f} MiB, reported {reported / MIB:.0f} MiB")
    # The rest is the process itself, and the buffers that files go through.
    assert 0.97 * reported <= peak <= reported + 32 * MIB
