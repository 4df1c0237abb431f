"""`--checkpoint`: a run that is stopped goes on as if it had not been."""

import os
import subprocess
import time

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from .packed import SHAPES, assert_same, packed, stepped, values
from .programs import SHARED, echo

XS = [3, 1, 4, 1, 5, 9, 2]

# Keeps a moving average of a random stream. It returns that after each step, and the last input.
AVERAGE = f"""module attributes {{shoal.replicas = 2}} {{
  func.func @main(%w: tensor<64xf32> {{{SHARED}, shoal.next = 0, shoal.name = "w"}},
                  %x: tensor<64xf32> {{shoal.stream}})
      -> (tensor<64xf32> {{shoal.stream}}, tensor<64xf32>) {{
    %decay = arith.constant dense<0.999> : tensor<64xf32>
    %mean = shoal.all_reduce mean %x : tensor<64xf32>
    %kept = arith.mulf %w, %decay : tensor<64xf32>
    %next = arith.addf %kept, %mean : tensor<64xf32>
    return %next, %x : tensor<64xf32>, tensor<64xf32>
  }}
}}"""
RANDOM = ["--input=random", "--input=random", "--output=out.safetensors"]


def metadata(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


class Training:
    """Runs `packed` programs with one checkpoint."""

    def __init__(self, tools, start):
        self.tools, self.start, self.path = tools, start, tools.folder / "ck.safetensors"
        self.saving = ["--checkpoint", self.path]
        save_file(start, tools.folder / "in.safetensors")

    def run(self, program, steps, *options, status=0):
        words = ["--input=in.safetensors", f"--input={XS}", "--output=out.safetensors"]
        words += [*self.saving, "--checkpoint-every=2", "--steps", steps, *options]
        return self.tools.call("shoal-run", self.tools.source(program), *words, status=status)

    def check_resumes(self, first, second, *options):
        self.run(first, 3, *options)
        assert_same(load_file(self.path), stepped(self.start, XS[:3]))
        # A run that started again would see these.
        zeros = {name: np.zeros_like(value) for name, value in self.start.items()}
        save_file(zeros, self.tools.folder / "in.safetensors")
        self.run(second, 7, *options)
        expected = stepped(self.start, XS) | {"seen": np.float32(XS)}
        assert_same(load_file(self.tools.folder / "out.safetensors"), expected)

    def refusal(self, program, steps=7):
        before = self.path.read_bytes()
        message = self.run(program, steps, status=1).stderr
        assert self.path.read_bytes() == before
        assert "ck.safetensors" in message
        return message


@pytest.fixture
def training(tools, rng):
    return Training(tools, values(rng))


@pytest.mark.parametrize(
    ("first", "second"), [((4, 4), (4, 4)), ((4, 4), (2, 1)), ((8, 2, 4), (8, 4, 2))], ids=str
)
def test_a_run_resumes_on_any_mesh(training, first, second):
    training.check_resumes(packed(*first), packed(*second))
    assert metadata(training.path).items() >= {"shoal_checkpoint": "1", "step": "7"}.items()


@pytest.mark.gpu
def test_a_run_resumes_on_gpus(training):
    training.check_resumes(packed(4, 2, 2), packed(3, 3), "--backend=nccl")


def test_a_finished_run_gives_its_outputs_again(tools):
    words = [tools.source(AVERAGE), *RANDOM, "--steps=5", "--checkpoint=ck"]
    tools.call("shoal-run", *words)
    first = (tools.folder / "out.safetensors").read_bytes()
    (tools.folder / "out.safetensors").unlink()
    tools.call("shoal-run", *words, "--chunk-bytes=64")
    assert (tools.folder / "out.safetensors").read_bytes() == first


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_at_random_moments_change_no_bit(tools, rng, kills):
    steps = 100 * kills
    command = [tools.programs / "shoal-exec", tools.compile(AVERAGE), *RANDOM, f"--steps={steps}"]
    subprocess.run(command, cwd=tools.folder, check=True)
    output, checkpoint = tools.folder / "out.safetensors", tools.folder / "ck"
    unbroken = output.read_bytes()
    output.unlink()
    expected = {*tools.folder.iterdir(), checkpoint, output}

    def saved_step():
        return int(metadata(checkpoint)["step"]) if checkpoint.exists() else 0

    command.append("--checkpoint=ck")
    for _ in range(kills):
        before = saved_step()
        with subprocess.Popen([*command, "--checkpoint-every=1"], cwd=tools.folder) as process:
            while process.poll() is None and saved_step() == before:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.01))
            process.kill()
        # Between two system calls, a complete file has a hidden name.
        for stray in set(tools.folder.iterdir()) - expected:
            assert load_file(stray)
    assert saved_step() > 0
    subprocess.run(command, cwd=tools.folder, check=True)
    assert output.read_bytes() == unbroken
    assert set(tools.folder.iterdir()) == expected


def test_a_stream_that_is_dropped_is_not_saved(tools):
    words = [tools.source(AVERAGE), *RANDOM[:2], *["--output", os.devnull] * 2, "--checkpoint=ck"]
    for steps in (2, 4):
        tools.call("shoal-run", *words, "--steps", steps)
    assert load_file(tools.folder / "ck").keys() == {"w", "results/result1"}


def test_types_that_safetensors_lacks_are_kept(tools):
    program = echo(("2xcomplex<f64>", "shoal.next = 0", ""))
    z = np.arange(4).reshape(2, 2) * (1 + 2j)
    tools.run(program, [z], "--checkpoint=ck")
    (resumed,) = tools.run(program, [0 * z], "--checkpoint=ck", "--steps=2").outputs
    np.testing.assert_array_equal(resumed, z)


def test_another_programs_checkpoint_is_refused(training):
    training.run(packed(2, 2), 3)
    assert "another program" in training.refusal(packed(2, 2).replace("addf", "mulf"))
    fewer = {name: SHAPES[name] for name in ["w", "b"]}
    assert "this one has no 'empty'" in training.refusal(packed(1, 1, shapes=fewer))
    assert "it was saved after 3" in training.refusal(packed(2, 2), steps=2)


@pytest.mark.parametrize(
    ("tensors", "fields", "message"),
    [
        ({"w": None}, {}, "expected 'w', a tensor<3x5xf32>, but it has no such tensor"),
        ({"w": np.zeros((5, 3), "f4")}, {}, "'w' to be tensor<3x5xf32>, but found tensor<5x3xf32>"),
        ({"b": np.zeros((), "f8")}, {}, "'b' to be tensor<f32>, but found tensor<f64>"),
        ({"streams/seen": np.zeros(2, "f4")}, {}, "to be tensor<3xf32>"),
        ({}, {"shoal_checkpoint": "2"}, "expected format version 1 or older, but found 2"),
        ({}, {"step": "-3"}, "its 'step' is damaged"),
        ({}, {"shoal_checkpoint": None}, "expected a file that --checkpoint wrote"),
    ],
)
def test_a_damaged_checkpoint_is_refused(training, tensors, fields, message):
    def without_none(mapping):
        return {key: value for key, value in mapping.items() if value is not None}

    training.run(packed(2, 2), 3)
    tensors, fields = load_file(training.path) | tensors, metadata(training.path) | fields
    save_file(without_none(tensors), training.path, without_none(fields))
    assert message in training.refusal(packed(2, 2))


def test_a_save_without_room_keeps_the_last_checkpoint(tools):
    program = tools.compile(echo(("100000xf32", "shoal.next = 0", "")))
    words = [program, "--input=random", "--output=/dev/null", "--checkpoint=ck"]
    tools.call("shoal-exec", *words)
    before = {path: path.read_bytes() for path in tools.folder.iterdir()}
    done = subprocess.run(
        ["prlimit", "--fsize=100000", tools.programs / "shoal-exec", *words, "--steps=2"],
        cwd=tools.folder,
        capture_output=True,
        check=False,
    )
    assert (done.returncode, b"cannot write 'ck'" in done.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tools.folder.iterdir()} == before


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--checkpoint-every=2", "expected --checkpoint FILE as well"),
        ("--checkpoint=./output0.npy", "expected a file of its own"),
        (f"--checkpoint={os.devnull}", "expected a regular file"),
        ("--checkpoint=no/ck", "cannot write 'no/ck'"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(tools, option, message):
    assert message in tools.error(echo("f32"), ["random"], option, f"--steps={10**15}")
