"""The tools read what NumPy, ml_dtypes and safetensors write, and the other way round."""

import json
import struct
import zlib

import ml_dtypes
import numpy as np
import pytest
import safetensors
from element_types import TYPES
from safetensors.numpy import load_file, save_file

from .programs import SHARED, echo, named

EXTRA = {name: dtype for name, dtype in TYPES.items() if dtype.__module__ == "ml_dtypes"}
NATIVE = {name: dtype for name, dtype in TYPES.items() if name not in EXTRA}
TYPES = NATIVE | EXTRA


def sample(dtype, shape=(2, 3, 5)):
    real, imaginary = np.random.default_rng(0).uniform(0, 9, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real - 1).astype(dtype)


def assert_same(got, expected):
    assert got.shape == expected.shape
    assert got.dtype == expected.dtype or got.dtype == f"V{expected.itemsize}"
    assert got.tobytes() == expected.tobytes()


def run_each(tools, types, inputs, shape="3x5", options=()):
    program = echo(*(f"{shape}x{name}" for name in types))
    return tools.run(program, inputs, *options, results=len(types)).outputs


def test_every_type_is_read_as_np_save_writes_it(tools):
    arrays = [sample(dtype) for dtype in TYPES.values()]
    for i, array in enumerate(arrays):
        np.save(tools.folder / f"{i}.npy", array)
    outputs = run_each(tools, TYPES, [f"{i}.npy" for i in range(len(arrays))])
    for got, expected in zip(outputs, arrays, strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize(("order", "byte_order"), [("F", "<"), ("C", ">"), ("F", ">")])
def test_any_order_and_byte_order_is_read(tools, order, byte_order):
    arrays = [sample(dtype) for dtype in NATIVE.values()]
    given = [a.astype(a.dtype.newbyteorder(byte_order), order=order) for a in arrays]
    for got, expected in zip(run_each(tools, NATIVE, given), arrays, strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions_are_read(tools, version):
    with (tools.folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, sample(np.float32), version)
    assert_same(run_each(tools, ["f32"], ["x.npy"])[0], sample(np.float32))


def test_unsigned_keeps_its_bits_and_booleans_become_0_or_1(tools):
    data = np.uint8([[0, 1], [2, 255]])
    numbers, truths = run_each(tools, ["i8", "i1"], [data, data.view(bool)], "2")
    assert numbers.tolist() == [[0, 1], [2, -1]]
    assert truths.view(np.uint8).tolist() == [[0, 1], [1, 1]]


def test_scalars_and_empty_arrays(tools):
    arrays = [np.array(2.5, np.float32), np.zeros((2, 0, 3), np.int32)]
    outputs = tools.run(echo(("f32", SHARED, SHARED), "0x3xi32"), arrays, results=2).outputs
    for got, expected in zip(outputs, arrays, strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_long_split_stream_comes_back_whole(tools, order):
    annotations = "shoal.stream, shoal.split = [#shoal.cut<dim 1 of 701 over <consecutive 2>>]"
    data = np.asarray(sample(np.float32, (7, 300, 701)), order=order)
    program = echo(("300x351xf32", annotations, annotations), replicas=4)
    assert_same(tools.run(program, [data], "--steps", 5).outputs[0], data[:5])


def test_literals_round_as_numpy_and_ml_dtypes_do(tools):
    floats = {name: dtype for name, dtype in TYPES.items() if name[0] in "fb"}
    # Multiples of 1/64 hold exact ties for the 8-bit types; the powers reach their subnormals.
    values = np.float32([np.arange(-400, 400) / 64, 0.97 ** np.arange(800)])
    outputs = run_each(tools, floats, [str(values.tolist())] * len(floats), "800")
    for got, dtype in zip(outputs, floats.values(), strict=True):
        assert_same(got, values.astype(dtype))


def test_printed_results_parse_to_the_same_values(tools):
    x = sample(np.float32)
    title, text = tools.run(echo(named("y", "3x5xf32")), [x], results=0).stdout.split("=")
    assert title == "y: tensor<2x3x5xf32> "
    assert_same(np.float32(json.loads(text)), x)


def test_random_repeats_and_is_small_and_varied(tools):
    first, second = (run_each(tools, TYPES, ["random"] * len(TYPES), "500") for _ in range(2))
    for a, b, dtype in zip(first, second, TYPES.values(), strict=True):
        assert_same(a, b)
        values = a.view(dtype).astype(np.complex128)
        assert np.abs(values).max() <= (9 if a.dtype.kind == "i" else 2**0.5)
        assert values.std() > 0.4
        assert (values[0] != values[1]).any()


def test_random_respects_sharing_and_changes_with_the_step(tools):
    annotations = "shoal.stream, shoal.shared = #shoal.group<orthogonal 2>"
    program = echo(("4xf32", annotations, "shoal.stream"), replicas=6)
    (x,) = tools.run(program, ["random"], "--steps", 2).outputs
    assert_same(x[:, :3], x[:, 3:])
    assert len(np.unique(x)) == 2 * 3 * 4


def test_safetensors_serve_by_name_and_other_inputs_fill_the_rest(tools):
    w, x, y = sample(np.float16, (2, 3)), sample(np.int64, (2, 3)), sample(np.float32, (2, 3))
    save_file({"w": w, "other:key": y}, tools.folder / "in.safetensors", {"note": "text"})
    program = echo(named("x", "3xi64"), named("w", "3xf16"), named("y", "3xf32"))
    inputs = [x, "in.safetensors:other:key", "in.safetensors"]
    tools.run(program, inputs, "--output", "out.safetensors", results=0)
    written = load_file(tools.folder / "out.safetensors")
    assert written.keys() == {"w", "x", "y"}
    for name, expected in {"w": w, "x": x, "y": y}.items():
        assert_same(written[name], expected)


def test_safetensors_outputs_take_keys_and_narrow_floats(tools):
    a, b = sample(ml_dtypes.bfloat16, (2, 3)), sample(ml_dtypes.float8_e4m3fn, (2, 3))
    outputs = ["--output", "y.safetensors:a", "--output", "y.safetensors:b"]
    tools.run(echo("3xbf16", "3xf8E4M3FN"), [a, b], *outputs, results=0)
    written = dict(safetensors.deserialize((tools.folder / "y.safetensors").read_bytes()))
    assert written["a"] == {"dtype": "BF16", "shape": [2, 3], "data": a.tobytes()}
    assert written["b"] == {"dtype": "F8_E4M3", "shape": [2, 3], "data": b.tobytes()}


def test_the_compiled_file_is_laid_out_as_documented(tools):
    data = tools.compile(echo("3xf32")).read_bytes()
    magic, version, manifest, code = struct.unpack_from("<8s3Q", data)
    assert (magic, version, len(data)) == (b"\x89SHOAL\r\n", 1, 36 + manifest + code)
    assert json.loads(data[32 : 32 + manifest])["arguments"][0]["shape"] == [3]
    assert data[32 + manifest :].startswith(b"\x7fELF")
    assert data[-4:] == struct.pack("<I", zlib.crc32(data[:-4]))
