"""A run resumes only with the inputs that it had, and only if no other run has the file."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Mpi.launch import wait_until

from .programs import SHARED

RELEASED = Path(__file__).with_name("released")
TOTAL = Path(__file__).parents[2] / "docs/examples/total.mlir"


def training(replicas):
    """Adds `rate` times the sum of each batch to `w`. Batches are cut by columns, unevenly."""
    piece = f"tensor<2x{-(-5 // replicas)}xi16>"
    return f"""module attributes {{shoal.replicas = {replicas}}} {{
  func.func @main(
      %w: tensor<2x5xi16> {{{SHARED}, shoal.next = 0, shoal.name = "w"}},
      %rate: i16 {{{SHARED}, shoal.name = "rate"}},
      %x: {piece} {{shoal.split = [#shoal.cut<dim 1 of 5 over <all>>], shoal.stream,
                   shoal.name = "batch"}}) -> tensor<2x5xi16> {{
    %all = shoal.all_gather %x dim 1 : {piece} -> tensor<2x5xi16>
    %rates = tensor.splat %rate : tensor<2x5xi16>
    %change = arith.muli %all, %rates : tensor<2x5xi16>
    %next = arith.addi %w, %change : tensor<2x5xi16>
    return %next : tensor<2x5xi16>
  }}
}}"""


@pytest.fixture
def batches(rng):
    return rng.integers(1, 9, (6, 2, 5), np.int16)


@pytest.fixture
def run(tools):
    def run_training(rate, batches, steps, *options, replicas=2, refused=False):
        inputs = [np.zeros((2, 5), np.int16), str(rate), batches]
        words = [training(replicas), inputs, "--checkpoint=ck", f"--steps={steps}", *options]
        if not refused:
            return tools.run(*words).outputs[0]
        before = (tools.folder / "ck").read_bytes()
        message = tools.error(*words)
        assert (tools.folder / "ck").read_bytes() == before
        return message

    return run_training


def test_a_stream_may_grow_and_be_stored_and_cut_otherwise(run, batches):
    run(2, batches[:3] * np.int16([1, 1, 7])[:, None, None], 2)
    run(2, np.asfortranarray(batches[:4].astype(">i2")), 4, replicas=5)
    np.testing.assert_array_equal(run(2, batches, 6, replicas=3), 2 * batches.sum(0))


@pytest.mark.parametrize("replicas", [2, 3])
def test_a_changed_input_is_refused_by_name(run, batches, replicas):
    run(2, batches, 3)
    assert "another input for 'rate';" in run(3, batches, 6, replicas=replicas, refused=True)
    one_more = batches.copy()
    one_more[1, 1, 4] += 1
    for other in (one_more, batches[[1, 0, 2, 3, 4, 5]], "random"):
        message = run(2, other, 6, replicas=replicas, refused=True)
        assert "give --changed-input batch" in message


def test_an_input_may_change_on_purpose(run, batches):
    run(2, batches, 2)
    assert "for 'batch'" in run(3, -batches, 4, "--changed-input=rate", refused=True)
    assert "'speed'" in run(3, batches, 4, "--changed-input=speed", refused=True)
    assert "not state" in run(2, batches, 4, "--changed-input=w", refused=True)
    run(3, -batches, 4, "--changed-input=rate", "--changed-input=batch")
    # From then on the new inputs are the ones to keep.
    assert "for 'rate', 'batch'" in run(2, batches, 6, refused=True)
    expected = 2 * batches[:2].sum(0) - 3 * batches[2:].sum(0)
    np.testing.assert_array_equal(run(3, -batches, 6), expected)


@pytest.mark.parametrize("exists", [False, True])
def test_two_live_runs_cannot_share_a_file(tools, exists):
    (tools.folder / "runs").mkdir()
    (tools.folder / "alias").symlink_to("runs")
    (tools.folder / "link").symlink_to("alias/ck")
    words = [tools.compile(training(1)), *["--input=random"] * 3, "--checkpoint-every", 10**15]
    paths = ["runs/ck", tools.folder / "alias/../runs/./ck", "link"]
    if exists:
        tools.call("shoal-exec", *words, "--checkpoint=runs/ck")
        os.link(tools.folder / "runs/ck", tools.folder / "hard")
        paths.append("hard")
    command = [tools.programs / "shoal-exec", *words, "--checkpoint=runs/ck", "--steps", 10**15]
    with subprocess.Popen(map(str, command), cwd=tools.folder) as first:
        try:
            threads = Path(f"/proc/{first.pid}/task")
            wait_until(lambda: len(list(threads.iterdir())) > 1, "it has a session")
            for path in paths:
                done = tools.call("shoal-exec", *words, "--checkpoint", path, status=1)
                assert f"'{path}': another run is using it" in done.stderr
            tools.call("shoal-exec", *words, "--checkpoint=runs/other")
            assert first.poll() is None
        finally:
            first.kill()
    tools.call("shoal-exec", *words, "--checkpoint=link", "--steps=2")
    assert {path.name for path in (tools.folder / "runs").iterdir()} == {"ck", "other"}


@pytest.mark.parametrize(
    "command",
    [
        ["shoal-exec", RELEASED / "total.shoal"],
        ["shoal-run", TOTAL, "--replicas=2"],
        ["shoal-run", TOTAL, "--replicas=3"],
    ],
)
def test_the_files_of_release_0_1_resume(tools, command):
    """That release compiled `total.mlir` for two replicas, and took two steps of [1, 2]."""
    shutil.copy(RELEASED / "total.safetensors", tools.folder / "ck")
    words = [*command, "--input=100", "--checkpoint=ck", "--steps=4"]
    assert "[1, 3, 6, 10]" in tools.call(*words, "--input=[1,2,3,4]").stdout
    assert "'arg1'" in tools.call(*words, "--input=[0,2,3,4]", status=1).stderr


def test_a_checkpoint_of_release_0_1_still_knows_its_program(tools):
    shutil.copy(RELEASED / "total.safetensors", tools.folder / "ck")
    other = TOTAL.read_text().replace("addi", "muli")
    options = ["--checkpoint=ck", "--steps=2", "--replicas=2"]
    assert "another program" in tools.error(other, ["0", "[1,2]"], *options)
