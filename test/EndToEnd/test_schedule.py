"""Combining, tiling and overlapping change no result, and stay within the memory."""

import itertools
import json
import re
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ALL = "{shoal.shared = #shoal.group<all>"
# On these a call takes about as long as a small kernel, so small programs are pipelined too.
SLOW_LINK = {"overlaps": True, "replicas_per_host": 1, "network_gbps": 0.01}
SLOW_KERNELS = {"memory_gbps": [[1, 0.02]]}
MACHINES = [
    pytest.param({"base": "cpu", "tile_bytes": 2048}, id="small cache"),
    pytest.param(
        {"base": "cpu", "compute": SLOW_KERNELS, "transports": {"threads": SLOW_LINK}},
        id="overlapping threads",
    ),
    pytest.param(
        {"base": "h100", "compute": SLOW_KERNELS, "transports": {"nccl": SLOW_LINK}},
        id="gpu",
        marks=pytest.mark.gpu,
    ),
]


def target(tools, machine):
    path = tools.folder / "target.json"
    path.write_text(json.dumps({"format": 1, **machine}))
    return "--target", path


def report_of(tools, text, *options):
    path = tools.folder / "report.json"
    tools.lower(text, " ".join([*options, f"report={path}"]))
    return json.loads(path.read_text())


def tensor(*shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def function(arguments, body, results):
    names, types = (", ".join(column) for column in zip(*results, strict=True))
    lines = "\n".join([*body, f"return {names} : {types}"])
    return f"func.func @main({', '.join(arguments)}) -> ({types}) {{\n{lines}\n}}"


def product(name, left, right, shape, maps):
    """`left` and `right` are names with types, and `maps` their indices among m, n and k."""
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in [*maps, "m, n"])
    return [
        f"%{name}_zero = arith.constant dense<0.0> : {shape}",
        f"%{name} = linalg.contract indexing_maps = [{maps}] "
        f"ins({left[0]}, {right[0]} : {left[1]}, {right[1]}) "
        f"outs(%{name}_zero : {shape}) -> {shape}",
    ]


def training_step(layers, width, rows, shards=0):
    """Linear layers, listed as a tracer would: the backward pass, and then all updates."""
    w, h = tensor(width, width), tensor(rows, width)
    arguments = [f"%w{i}: {w} {ALL}, shoal.next = {i}}}" for i in range(layers)]
    body = []
    for i in range(layers):
        output = f"h{i + 1}" if i + 1 < layers else f"d{layers}"
        body += product(output, (f"%h{i}", h), (f"%w{i}", w), h, ["m, k", "k, n"])
    for i in reversed(range(layers)):
        body += product(f"g{i}", (f"%h{i}", h), (f"%d{i + 1}", h), w, ["k, m", "k, n"])
        body += product(f"d{i}", (f"%d{i + 1}", h), (f"%w{i}", w), h, ["m, k", "n, k"])
    for i in range(layers):
        if shards:
            piece = tensor(width * width // shards)
            body += [
                f"%s{i} = shoal.reduce_scatter add %g{i} : {w} -> {piece}",
                f"%o{i} = shoal.slice %w{i} : {w} -> {piece}",
                f"%p{i} = arith.subf %o{i}, %s{i} : {piece}",
                f"%n{i} = shoal.all_gather %p{i} : {piece} -> {w}",
            ]
        else:
            body += [
                f"%s{i} = shoal.all_reduce add %g{i} : {w}",
                f"%n{i} = arith.subf %w{i}, %s{i} : {w}",
            ]
    return function([*arguments, f"%h0: {h}"], body, [(f"%n{i}", w) for i in range(layers)])


def small_integers(rng, *shape):
    """Sums of their products are exact in any order."""
    return rng.integers(-1, 2, shape).astype(np.float32)


@pytest.mark.parametrize("options", [[], ["--chunk-bytes", 6400], ["--bucket-bytes", 40000]])
@pytest.mark.parametrize("shards", [0, 2])
@pytest.mark.parametrize("machine", MACHINES)
def test_a_training_step(tools, rng, machine, shards, options):
    weights = [small_integers(rng, 70, 70) for _ in range(3)]
    activations = [small_integers(rng, 2, 4, 70)]
    for w in weights:
        activations.append(activations[-1] @ w)
    expected, gradient = [], activations.pop()
    for w, h in zip(weights[::-1], activations[::-1], strict=True):
        expected.insert(0, w - np.einsum("rkm,rkn->mn", h, gradient))
        gradient = gradient @ w.T

    text = training_step(3, 70, 4, shards)
    options = ["--replicas", 2, "--memory-limit", 1 << 20, *target(tools, machine), *options]
    outputs = tools.run(text, [*weights, activations[0]], *options, results=3).outputs
    np.testing.assert_array_equal(outputs, expected)


@pytest.mark.parametrize("machine", MACHINES[1:])
def test_matmuls_between_a_gather_and_a_reduction(tools, rng, machine):
    own, whole, w = tensor(100, 24), tensor(300, 24), tensor(24, 24)
    body = [
        f"%all = shoal.all_gather %x dim 0 : {own} -> {whole}",
        *product("h", ("%all", whole), ("%w", w), whole, ["m, k", "k, n"]),
        *product("y", ("%h", whole), ("%w", w), whole, ["m, k", "n, k"]),
        f"%sum = shoal.reduce_scatter add %y dim 0 : {whole} -> {own}",
    ]
    text = function([f"%x: {own}", f"%w: {w}"], body, [("%sum", own), ("%h", whole)])
    x, w = small_integers(rng, 3, 100, 24), small_integers(rng, 3, 24, 24)
    options = ["--replicas", 3, "--memory-limit", 1 << 20, *target(tools, machine)]
    outcome = tools.run(text, [x, w], *options, results=2)
    h = x.reshape(300, 24) @ w
    np.testing.assert_array_equal(outcome.outputs[0], (h @ w.mT).sum(0).reshape(3, 100, 24))
    np.testing.assert_array_equal(outcome.outputs[1], h)
    assert outcome.report["launches"] > 2


@pytest.mark.parametrize("case", range(4))
@pytest.mark.parametrize("machine", MACHINES)
def test_a_random_web_of_calls(tools, rng, machine, case):
    k, size = 2, int(rng.choice([6, 1500]))
    whole, piece = tensor(size, element="i32"), tensor(size // k, element="i32")
    inputs = [rng.integers(-99, 99, (k, size), np.int32) for _ in range(4)]
    values, body = list(inputs), ["%root = arith.constant 1 : index"]
    for n in range(4, 44):
        i, j = rng.integers(max(0, n - 4 - 3 * case), n, 2)
        x, y = values[i], values[j]
        own = f"%p{n} = shoal.reduce_scatter add %v{i} : {whole} -> {piece}"
        steps = [
            ([f"arith.muli %v{i}, %v{j} : {whole}"], x * y),
            ([f"arith.subi %v{i}, %v{j} : {whole}"], x - y),
            ([f"shoal.all_reduce add %v{i} : {whole}"], x + x[::-1]),
            ([f"shoal.all_reduce max %v{i} : {whole}"], np.maximum(x, x[::-1])),
            ([f"shoal.broadcast %v{i} root %root : {whole}"], x[[1, 1]]),
            ([f"shoal.reduce add %v{i} root %root : {whole}"], np.stack([0 * x[0], x[0] + x[1]])),
            ([f"shoal.permute %v{i} pairs [[0, 1], [1, 0]] : {whole}"], x[::-1]),
            (
                [f"shoal.all_to_all %v{i} split 0 concat 0 : {whole} -> {whole}"],
                x.reshape(k, k, -1).swapaxes(0, 1).reshape(k, -1),
            ),
            (
                [
                    own,
                    f"%o{n} = shoal.slice %v{j} : {whole} -> {piece}",
                    f"%q{n} = arith.xori %p{n}, %o{n} : {piece}",
                    f"shoal.all_gather %q{n} : {piece} -> {whole}",
                ],
                (x + x[::-1]) ^ np.concatenate([y[0, : size // k], y[1, size // k :]]),
            ),
        ]
        (*before, last), value = steps[rng.integers(len(steps))]
        # Adding the input keeps the replicas' values apart, so that no call is simplified away.
        body += [*before, f"%r{n} = {last}", f"%v{n} = arith.addi %r{n}, %v{n % 4} : {whole}"]
        values.append(value + values[n % 4])
    arguments = [f"%v{i}: {whole} {{shoal.next = {i}}}" for i in range(4)]
    returned = [43, 42, 41, 40, *range(5, 40, 4)]
    text = function(arguments, body, [(f"%v{i}", whole) for i in returned])
    options = ["--replicas", k, *target(tools, machine), *["--memory-limit", 1 << 20] * (case % 2)]
    outputs = tools.run(text, inputs, *options, results=len(returned)).outputs
    np.testing.assert_array_equal(outputs, [values[i] for i in returned])


def left_fold_program(rng):
    """Every float sum of 3 replicas, twice so that each can be combined, and what it must give."""
    arguments, body, results, inputs, expected = (
        [],
        ["%root = arith.constant 1 : index"],
        [],
        [],
        [],
    )
    elements = [("f32", np.float32), ("bf16", ml_dtypes.bfloat16)]
    ops = ["all_reduce", "reduce_scatter", "reduce"]
    for n, ((element, dtype), op, kind, size) in enumerate(
        itertools.product(elements, ops, ["add", "mean"], [7, 301])
    ):
        x = (rng.normal(size=(3, size)) * 10 ** rng.uniform(-3, 3, (3, size))).astype(dtype)
        # Only rank order loses the 1, and only a sum that starts from -0 keeps the sign.
        x[:, 0], x[:, 1] = [1, 2**30, -(2**30)], -0.0
        a, b, c = x.astype(np.float32)
        total = ((a + b + c) / np.float32(3 if kind == "mean" else 1)).astype(dtype)
        whole = result = tensor(size, element=element)
        if op == "all_reduce":
            rest, y = f": {whole}", np.stack([total] * 3)
        elif op == "reduce":
            zeros = np.zeros_like(total)
            rest, y = f"root %root : {whole}", np.stack([zeros, total, zeros])
        else:
            y = np.concatenate([total, np.zeros(-size % 3, dtype)]).reshape(3, -1)
            result = tensor(y.shape[1], element=element)
            rest = f": {whole} -> {result}"
        arguments.append(f"%x{n}: {whole}")
        body.append(f"%y{n} = shoal.{op} {kind} %x{n} {rest}")
        results.append((f"%y{n}", result))
        inputs.append(x)
        expected.append(y)
    return function(arguments, body, results), inputs, expected


@pytest.mark.parametrize(
    "options", ["-O0", "--bucket-bytes=1MiB", "--bucket-bytes=1", "--chunk-bytes=200"]
)
@pytest.mark.parametrize("backend", ["threads", pytest.param("nccl", marks=pytest.mark.gpu)])
def test_deterministic_sums_are_the_left_fold(tools, rng, backend, options):
    text, inputs, expected = left_fold_program(rng)
    fixed = ["--replicas=3", "--backend", backend, "--deterministic", "--memory-limit=1MiB"]
    outcome = tools.run(text, inputs, *fixed, options, results=len(expected))
    assert [y.tobytes() for y in outcome.outputs] == [y.tobytes() for y in expected]
    if options.startswith("--bucket-bytes"):
        assert (outcome.report["launches"] < len(expected)) == options.endswith("MiB")


@pytest.mark.parametrize("shards", [0, 2])
def test_no_gradient_of_wide_layers_is_ever_whole(tools, shards):
    report = report_of(tools, training_step(8, 1024, 32, shards), "replicas=2")
    assert report["pool_bytes"] < 1024 * 1024 * 4


@pytest.mark.parametrize("machine", ["target=h100", "backend=mpi"])
def test_overlap_takes_a_tenth_more_memory_unless_allowed_more(tools, machine):
    text, options = training_step(12, 2048, 4096), ["replicas=8", machine]
    plain = report_of(tools, text, *options, "O0")["peak_bytes"]
    usual = report_of(tools, text, *options)["peak_bytes"]
    assert usual <= 1.1 * plain
    error = tools.call(
        "shoal-opt",
        tools.source(text),
        f"--shoal-lower={' '.join(options)} memory-limit=1",
        status=1,
    )
    least = int(re.search(r"but it needs (\d+)", error.stderr)[1])
    assert least <= usual
    assert report_of(tools, text, *options, f"memory-limit={least}")["peak_bytes"] == least


@pytest.mark.parametrize(("limit", "status"), [("1MiB", 0), (1, 1)])
def test_remarks_tell_only_of_the_schedule_that_is_kept(tools, limit, status):
    source = tools.source(training_step(1, 8, 4))
    options = f"--shoal-lower=replicas=2 target=h100 remarks memory-limit={limit}"
    remarks = tools.call("shoal-opt", source, options, status=status).stderr
    assert len(re.findall(r"remark: \w+ overlap", remarks)) == 1


def test_a_limit_that_cannot_be_met_names_the_largest_buffers(tools):
    text = training_step(2, 8, 1000).replace(
        "%h0: tensor<1000x8xf32>", '%h0: tensor<1000x8xf32> {shoal.name = "batch"}'
    )
    options = ["--replicas", 2, "--memory-limit", 1000]
    message = tools.call("shoal-compile", tools.source(text), *options, status=1).stderr
    assert "the least limit that can be met" in message
    assert 'of 32000 bytes: the argument "batch"' in message
    assert re.search(r"program.mlir:\d+:\d+: note: .* of 32000 bytes: a temporary", message)


@pytest.mark.parametrize("machine", ["target=cpu", "target=h100", "backend=mpi"])
def test_many_small_gradients_take_few_launches(tools, machine):
    v = tensor(256)
    arguments = [f"%w{i}: {v} {ALL}, shoal.next = {i}}}, %g{i}: {v}" for i in range(200)]
    body = [f"%m{i} = shoal.all_reduce mean %g{i} : {v}" for i in range(200)]
    body += [f"%n{i} = arith.subf %w{i}, %m{i} : {v}" for i in range(200)]
    text = function(arguments, body, [(f"%n{i}", v) for i in range(200)])
    report = report_of(tools, text, "replicas=4", machine)
    assert report["launches"] <= 7
    assert machine != "backend=mpi" or len(report["calls"]) <= 7


@pytest.mark.slow
def test_gpt2_on_eight_h100s_is_predicted_to_hide_its_communication(tools):
    bench = runpy.run_path(str(Path(__file__).parents[2] / "tools/bench/overlap.py"))
    text, opt = bench["trace_step"](), tools.programs / "shoal-opt"
    plain, fixed, chosen = (bench["predict"](text, x, opt) for x in bench["SCHEDULES"].values())
    assert chosen["exposed_comm_us"] <= plain["exposed_comm_us"] / 5
    assert chosen["exposed_comm_us"] <= fixed["exposed_comm_us"]
    assert chosen["peak_bytes"] <= 1.1 * plain["peak_bytes"]
