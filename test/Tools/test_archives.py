"""Arrays by name, from `.npz` files and from the shards that an index names."""

import json
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file

from .programs import SHARED, echo, named
from .test_long_runs import MIB, peak_bytes

PROGRAM = echo(named("layer/w", "3xf32"), named("é", "3xi32"))
W = np.float32([[1, 2, 3], [4, 5, 6]])
N = np.int32([[7, 8, 9], [-1, -2, -3]])
BOTH = {"layer/w": W, "é": N}
INDEX = "model.safetensors.index.json"


def assert_serves(tools, *inputs):
    w, n = tools.run(PROGRAM, inputs, results=2).outputs
    assert (w.tolist(), n.tolist()) == (W.tolist(), N.tolist())


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_serves_by_name_and_by_key(tools, monkeypatch, save, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    others = {"config": np.array({"rate": 1}), "title": np.array("text")}
    arrays = {"layer/w": np.asarray(W, ">f8", order="F"), "é": N}
    save(tools.folder / "x.npz", **others, **arrays)
    assert (b"PK\6\6" in (tools.folder / "x.npz").read_bytes()) == zip64
    assert_serves(tools, "x.npz")
    assert_serves(tools, "x.npz:layer/w", "x.npz:é")


def test_arrays_without_names_serve_in_order(tools):
    np.savez(tools.folder / "x.npz", W, N)
    assert_serves(tools, "x.npz")


def test_one_array_is_read_whatever_its_name(tools):
    tools.save("w.npy", W).rename(tools.folder / "w.npz")
    assert_serves(tools, "w.npz", N)


def test_a_long_compressed_stream(tools, rng):
    data = np.float32(rng.integers(0, 99, (5, 2, 50_000)))
    data[1:3] = 0
    np.savez_compressed(tools.folder / "x.npz", x=data)
    program = echo(("50000xf32", "shoal.stream", "shoal.stream"))
    assert np.array_equal(tools.run(program, ["x.npz:x"], "--steps", 5).outputs[0], data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_large_files_are_never_in_memory_whole(tools, save):
    save(tools.folder / "x.npz", x=np.zeros((64, MIB // 8)))
    save_file({"kept": np.zeros(64 * MIB, np.uint8)}, tools.folder / "y.safetensors")
    program = tools.compile(echo((f"{MIB // 8}xf32", f"shoal.stream, {SHARED}", SHARED)))
    options = ["--input=x.npz:x", "--steps=64", "--output=y.safetensors:y"]
    assert peak_bytes(tools, program, *options) < 24 * MIB


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-30], "cannot read 'x.npz': the file is truncated"),
        (lambda data: data.replace(N.tobytes(), W.tobytes()), "'x.npz:é': the archive is damaged"),
        (lambda data: data.replace("é.npy".encode(), b"ab.npy"), "argument 'é' has no input"),
        (lambda _: b"", "found an empty file"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_bad_npz_is_named(tools, damage, message):
    path = tools.folder / "x.npz"
    np.savez(path, **BOTH)
    path.write_bytes(damage(path.read_bytes()))
    assert message in tools.error(PROGRAM, ["x.npz"], results=2)


def write_index(path, shards):
    path.write_text(json.dumps({"metadata": {"total_size": 48}, "weight_map": shards}))


def test_shards_in_hugging_faces_cache(tools):
    blobs, snapshot = tools.folder / "blobs", tools.folder / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    shards = {key: f"model-0000{i}-of-00003.safetensors" for i, key in enumerate(BOTH, 1)}
    for blob, (key, shard) in enumerate(shards.items()):
        save_file({key: BOTH[key]}, blobs / str(blob))
        (snapshot / shard).symlink_to(f"../../blobs/{blob}")
    write_index(blobs / "index", shards | {"unused": "model-00003-of-00003.safetensors"})
    for name in [INDEX, "model.safetensors.index.fp16.json"]:
        (snapshot / name).symlink_to("../../blobs/index")
    assert_serves(tools, f"snapshots/main/{INDEX}")
    assert_serves(tools, W, "snapshots/main/model.safetensors.index.fp16.json:é")


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("b.safetensors", f"'b.safetensors': no such file or directory; '{INDEX}' names it"),
        ("a.safetensors", f"expected 'é' in 'a.safetensors', as '{INDEX}' says"),
        ("../a.safetensors", "a file within the index's folder for 'é'"),
        (2, "a file within the index's folder for 'é'"),
    ],
)
def test_a_bad_index_is_named(tools, shard, message):
    save_file({"layer/w": W}, tools.folder / "a.safetensors")
    write_index(tools.folder / INDEX, {"layer/w": "a.safetensors", "é": shard})
    assert message in tools.error(PROGRAM, [INDEX], results=2)
