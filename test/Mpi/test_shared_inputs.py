"""Each process reads its own files, so what they should share is compared."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from Tools.packed import packed, values
from Tools.programs import SHARED, echo
from Tools.test_resuming import training

from .programs import mpi

PAIRS = "shoal.split = [#shoal.cut<dim 0 of 4 over <consecutive 2>>]"


def give(tools, mpirun, arrays):
    mpirun.size = len(arrays)
    mpirun.arguments = {
        rank: ["--input", tools.save(f"x{rank}.npy", array)] for rank, array in enumerate(arrays)
    }


@pytest.mark.parametrize(
    ("annotations", "shape", "used", "unused", "holders"),
    [
        (SHARED, (2,), (1,), None, "0 and 3"),
        ("shoal.shared = #shoal.group<consecutive 2>", (2, 2), (1, 0), (0, 0), "2 and 3"),
        (PAIRS, (4,), (3,), (0,), "1 and 3"),
        (f"{SHARED}, shoal.stream", (5001, 2), (4999, 1), (5000, 0), "0 and 3"),
    ],
    ids=["all", "groups", "pieces", "stream"],
)
def test_one_element_differs_in_one_process(
    tools, mpirun, annotations, shape, used, unused, holders
):
    program = tools.compile(
        echo(("2xi32", f'{annotations}, shoal.name = "w"', ""), replicas=4), *mpi(4)
    )
    usual, odd = np.ones(shape, np.int32), np.ones(shape, np.int32)
    if unused:
        odd[unused] = 7
        give(tools, mpirun, [usual, usual, usual, odd])
        assert tools.run(program, [], "--steps=5000", tool="shoal-exec").outputs[0].max() == 1
    odd[used] = 7
    give(tools, mpirun, [usual, usual, usual, odd])
    message = tools.error(program, [], "--steps=5000", tool="shoal-exec")
    assert "argument 'w'" in message
    assert f"processes {holders} were given different values; what is shared" in message


def test_state_is_compared_beyond_a_processs_own_shard(tools, mpirun, rng):
    state = values(rng)
    save_file(state, tools.folder / "0.safetensors")
    state["w"][0, 0] += 1
    save_file(state, tools.folder / "1.safetensors")
    mpirun.arguments = {rank: [f"--input={rank}.safetensors"] for rank in range(2)}
    assert "argument 'w'" in tools.error(packed(2, 2), ["[1]"], "--backend=mpi", results=0)


def test_a_checkpoint_knows_the_piece_that_another_process_read(tools, mpirun, rng):
    batches = rng.integers(9, size=(4, 2, 5), dtype=np.int16)
    inputs = [np.zeros((2, 5), np.int16), "1", batches]
    with mpirun.aside():
        tools.run(training(3), inputs, "--checkpoint=ck", "--steps=2")
    options = ["--checkpoint=ck", "--backend=mpi", "--steps=4"]
    np.testing.assert_array_equal(
        tools.run(training(2), inputs, *options).outputs[0], batches.sum(0)
    )
    batches[3, 0, 4] += 1
    assert "another input for 'batch'" in tools.error(training(2), inputs, *options)
