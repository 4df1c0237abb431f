"""State that a program keeps packed and sharded looks like any other."""

import copy
import gc
import resource

import numpy as np
import pytest
import shoal
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file
from Tools.packed import SHAPES, assert_same, packed, stepped, values

from .programs import cut, identity, run_python, split

LAYOUTS = [(2, 1), (3, 3), (4, 2, 2)]


def take(step, state, x):
    first, *rest = (state[argument.name] for argument in step.arguments if argument.name != "x")
    _, *results = step(first, x, *rest)
    return {result.name: array for result, array in zip(step.results[1:], results, strict=True)}


def check_round_trips(folder, **options):
    """Takes the state through several layouts, another program and a file."""
    start = values(np.random.default_rng(0))
    steps = [shoal.compile(packed(*layout), **options) for layout in [(4, 2, 2), (4, 1, 2), (4, 4)]]
    state = start
    for step in steps:
        state = take(step, take(step, state, 1), 2)
        start = stepped(start, [1, 2])
        assert_same(state, start)
        shared = "shoal.shared = #shoal.group<all>"
        evaluate = shoal.compile(identity("3x5xf32", shared), replicas=4, **options)
        assert_array_equal(evaluate(state["w"]), start["w"])
    shoal.save(f"{folder}/state.safetensors", state)
    assert_same(load_file(f"{folder}/state.safetensors"), start)
    loaded = shoal.load(f"{folder}/state.safetensors", like=steps[0])
    assert_same(take(steps[0], loaded, 3), stepped(start, [3]))


def test_state_moves_between_layouts(tmp_path):
    check_round_trips(tmp_path)


@pytest.mark.gpu
def test_state_moves_between_layouts_on_gpus(tmp_path):
    run_python(f"""
        from Python.test_packed_state import check_round_trips
        check_round_trips({str(tmp_path)!r}, backend="nccl")
    """)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_state_takes_only_its_chunk_and_is_donated(rng, layout):
    step = shoal.compile(packed(*layout))
    gc.collect()
    before = shoal.memory_used()
    old = take(step, values(rng), 1)
    new = take(step, old, 1)
    assert shoal.memory_used() - before == layout[0] * step.report["state_bytes"]
    for name in SHAPES:
        with pytest.raises(shoal.Error, match="donated"):
            np.asarray(old[name])
    with pytest.raises(shoal.Error, match="argument 'b' was donated"):
        take(step, new | {"b": old["b"]}, 1)
    assert np.asarray(new["w"]).shape == SHAPES["w"]


def test_a_piece_is_whole_and_padded_with_zeros(rng):
    start = values(rng)
    m = take(shoal.compile(packed(4, 2, 2)), start, 1)["m"]
    expected = np.pad(stepped(start, [1])["m"], [(0, 0), (0, 1)])[:, 4:]
    assert_array_equal(m.piece(3), expected)
    pieces = shoal.compile(identity("4x4xf32", split(cut(1, 7, "consecutive 2")), ""), replicas=4)
    assert_array_equal(np.asarray(pieces(m))[1], expected)


def test_what_shares_a_chunk_with_state_keeps_its_value(rng):
    step, start = shoal.compile(packed(3, 3)), values(rng)
    state, once = take(step, start, 1), stepped(start, [1])
    best = copy.deepcopy(state)
    state = take(step, state, 2)
    kept = state["b"]
    mixed = take(step, state | {"b": start["b"]}, 3)
    assert_same(best, once)
    assert_array_equal(kept, stepped(once, [2])["b"])
    assert_same(mixed, stepped(stepped(once, [2]) | {"b": start["b"]}, [3]))


def test_a_bad_argument_gives_up_nothing(rng):
    step, start = shoal.compile(packed(3, 3)), values(rng)
    state = take(step, start, 1)
    with pytest.raises(ValueError, match=r"argument 'm': expected the shape \(4, 7\)"):
        take(step, state | {"m": start["w"]}, 1)
    assert_same(state, stepped(start, [1]))


def test_frozen_weights_are_sharded_once(rng):
    step, start = shoal.compile(packed(3, 3, state=False)), values(rng)
    gc.collect()
    before = shoal.memory_used()
    frozen = {x.name: step.put(n, start[x.name]) for n, x in enumerate(step.arguments) if n != 1}
    for x in (1, 2):
        assert_same(take(step, frozen, x), stepped(start, [x]))
    assert shoal.memory_used() - before == 4 * (15 + 1 + 28 + 4)
    frozen["w"] = step.put(0, start["w"])
    take(step, frozen, 1)
    assert shoal.memory_used() - before == 4 * (15 + 1 + 28 + 4)
    assert_same(frozen, start)


def test_loading_keeps_the_packing_of_like(tmp_path, rng):
    step, start = shoal.compile(packed(3, 3)), values(rng)
    old = take(step, start, 1)
    tree = {"best": copy.deepcopy(old), "last": take(step, old, 2)}
    shoal.save(tmp_path / "s.safetensors", tree)
    gc.collect()
    before = shoal.memory_used()
    loaded = shoal.load(tmp_path / "s.safetensors", like={"best": old, "last": old})
    assert shoal.memory_used() - before == 2 * 3 * step.report["state_bytes"]
    assert_same(loaded["best"], stepped(start, [1]))
    assert_same(take(step, loaded["last"], 3), stepped(start, [1, 2, 3]))


def test_a_save_without_room_keeps_the_file_and_the_state(tmp_path, rng):
    step, start = shoal.compile(packed(3, 3)), values(rng)
    shoal.save(path := tmp_path / "s.safetensors", start)
    state = take(step, start, 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(shoal.Error, match=r"cannot write .*s\.safetensors"):
            shoal.save(path, state)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(load_file(path), start)
    assert_same(take(step, state, 2), stepped(start, [1, 2]))


def test_a_program_needs_all_its_state_from_a_file(tmp_path, rng):
    step, start = shoal.compile(packed(3, 3)), values(rng)
    shoal.save(path := tmp_path / "s.safetensors", start | {"m": start["w"]})
    with pytest.raises(ValueError, match="'m': expected"):
        shoal.load(path, like=step)
    shoal.save(path, {"w": start["w"], "empty": start["empty"], "m": start["m"]})
    with pytest.raises(ValueError, match=r"expected the arrays \['b'\]"):
        shoal.load(path, like=step)


def test_saving_and_loading_hold_one_tensor_at_a_time(tmp_path):
    printed = run_python(f"""
        from Python.test_packed_state import packed, take
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        shapes = {{f"w{{n}}": (1 << 18,) for n in range(64)}}
        step, path = shoal.compile(packed(4, 4, shapes=shapes)), {str(tmp_path / "s")!r}
        before = peak()
        shoal.save(path, dict.fromkeys(shapes, np.ones(1 << 18, np.float32)))
        shoal.save(path, take(step, shoal.load(path, like=step), 1))
        print((peak() - before) / (64 << 20))
    """)
    assert 0.9 < float(printed) < 1.3
