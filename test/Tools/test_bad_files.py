"""A bad file gets a message that names it, and nothing is written."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from safetensors.numpy import save_file

from .programs import echo, named

PROGRAM = echo(named("x", "3xf32"))
GOOD = np.ones((2, 3), np.float32)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


BAD_NPY = {
    "'x.npy' holds tensor<3xf32>; it has a leading axis of 2": saved(GOOD[0]),
    "expected tensor<2x3xf32>, but 'x.npy' holds tensor<2x3xf16>": saved(np.ones((2, 3), "f2")),
    "truncated: expected 24 bytes": saved(GOOD)[:-1],
    "an empty file": b"",
    "a zip archive": saved(GOOD, np.savez),
    "the dtype '|O'": saved(GOOD.astype(object)),
    "one of records": saved(np.zeros((2, 3), "f4,f4")),
}


@pytest.mark.parametrize("message", BAD_NPY)
def test_a_bad_npy_names_the_file_and_the_argument(tools, message):
    (tools.folder / "x.npy").write_bytes(BAD_NPY[message])
    error = tools.error(PROGRAM, ["x.npy"])
    for part in ["program.mlir:2:", "argument 'x'", "'x.npy'", message]:
        assert part in error


def test_a_missing_input_is_named(tools):
    assert "cannot read 'none.npy': no such file" in tools.error(PROGRAM, ["none.npy"])


def test_a_missing_key_lists_the_keys(tools):
    save_file({"a": GOOD, "b": GOOD}, tools.folder / "w.safetensors")
    assert "but found 'a', 'b'" in tools.error(PROGRAM, ["w.safetensors:c"])
    assert "arguments ('x'), but found 'a', 'b'" in tools.error(PROGRAM, ["w.safetensors"])


def test_two_files_may_not_hold_one_argument(tools):
    files = ["a.safetensors", "b.safetensors"]
    for name in files:
        save_file({"x": GOOD}, tools.folder / name)
    assert "argument 'x': expected one input" in tools.error(PROGRAM, files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output a.npy --output no/b.npy", "cannot write 'no/b.npy'"),
        ("--output a.npy --output ./a.npy", "the same file"),
        ("--output a.npy --output b.npy --report a.npy", "the same file"),
        ("--output a.npy --output b.npy --report no/r.json", "cannot write 'no/r.json'"),
        ("--output b.safetensors", "no dtype for complex<f64>"),
        ("--output a.npy", "expected 2 --output"),
    ],
)
def test_one_bad_output_leaves_all_as_they_were(tools, options, message):
    (tools.folder / "a.npy").write_text("old")
    program = echo("3xf32", "3xcomplex<f64>")
    assert message in tools.error(program, ["random"] * 2, *options.split(), results=0)
    assert {path.name for path in tools.folder.iterdir()} == {"a.npy", "program.mlir"}
    assert (tools.folder / "a.npy").read_text() == "old"


def test_a_key_may_not_be_written_twice(tools):
    options = ["--output", "y.safetensors:k"] * 2
    assert "'k' is taken" in tools.error(echo("f32", "f32"), ["random"] * 2, *options, results=0)


@pytest.mark.parametrize(
    ("version", "changes", "message"),
    [
        (2, {}, "program.shoal: compiled by a newer release of Shoal: expected format version 1"),
        (1, {"abi_version": 99}, "expected ABI version"),
        (1, {"cpu_features": ["xop", "avx512f"]}, "which this processor lacks"),
    ],
)
def test_an_intact_file_for_a_newer_system_is_refused(tools, version, changes, message):
    image = tools.compile(PROGRAM)
    data = image.read_bytes()
    magic, _, size, code = struct.unpack_from("<8s3Q", data)
    manifest = json.dumps(json.loads(data[32 : 32 + size]) | changes).encode()
    data = (
        struct.pack("<8s3Q", magic, version, len(manifest), code) + manifest + data[32 + size : -4]
    )
    image.write_bytes(data + struct.pack("<I", zlib.crc32(data)))
    error = tools.error(image, [GOOD], tool="shoal-exec")
    assert "program.shoal" in error
    assert message in error


def test_source_text_is_sent_to_shoal_run(tools):
    assert "give it to shoal-run" in tools.error(PROGRAM, [GOOD], tool="shoal-exec")
