"""Whatever goes wrong in one process ends all of them, with a message that says what it was."""

import os
import re
import signal
import subprocess

import pytest

from .launch import wait_until
from .programs import DRIFT, mpi

CALL = r"all_reduce at \S*program.mlir:5:\d+"


def calling(function):
    return f"""
    func.func private @{function}(tensor<4xf32>) -> tensor<4xf32>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %y = func.call @{function}(%x) : (tensor<4xf32>) -> tensor<4xf32>
      %sum = shoal.all_reduce add %y : tensor<4xf32>
      return %sum : tensor<4xf32>
    }}"""


@pytest.mark.parametrize(
    ("odd", "option", "expected"),
    [
        (2, "--steps=2", "process 2 has --steps 2, while process 0 has --steps 1"),
        (0, "--chunk-bytes=1024", r"process 0 runs the program \w+, while process 1 runs"),
    ],
)
def test_the_process_that_differs_is_named(tools, mpirun, odd, option, expected):
    mpirun.size, mpirun.arguments = 3, {odd: [option]}
    assert re.search(expected, tools.error(DRIFT, ["random"], *mpi(3)))


def test_programs_that_differ_in_one_constant(tools, mpirun):
    (tools.folder / "0").mkdir()
    (tools.folder / "1").mkdir()
    (tools.folder / "0/program.mlir").write_text(DRIFT)
    (tools.folder / "1/program.mlir").write_text(DRIFT.replace("0.5", "0.7"))
    enter = ["sh", "-c", 'cd $OMPI_COMM_WORLD_RANK && exec "$@"', "sh"]
    command = [*enter, tools.programs / "shoal-run", "program.mlir", "--input=random", *mpi(2)]
    assert "process 1 runs the program" in mpirun.run(*command, status=1).stderr


def test_the_wrong_number_of_processes(tools, mpich):
    message = tools.error(DRIFT, ["random"], *mpi(3))
    assert "each of 3 replicas, but MPI has 2; start them with `mpirun -n 3`" in message


def test_bad_input_in_one_process(tools, mpich):
    mpich.arguments = {0: ["--input=random"], 1: ["--input=missing.npy"]}
    assert re.search("process 1: .*missing.npy", tools.error(DRIFT, [], *mpi(2)))


def test_a_replica_that_fails_in_a_step(tools, mpirun, functions):
    message = tools.error(calling("refuse"), ["random"], *mpi(2), functions)
    assert re.search(r"process 1: \S*program.mlir:4:.*refuse", message)


@pytest.mark.parametrize("backend", ["threads", "mpi"])
def test_a_replica_that_never_returns(tools, request, functions, backend):
    if backend == "mpi":
        request.getfixturevalue("mpirun").size = 3
    options = [f"--backend={backend}", "--replicas=3", "--timeout=3", functions]
    message = tools.error(calling("hold"), ["random"], *options)
    # On a busy machine, one of the others may answer too late to be listed.
    assert re.search(rf"replicas? [02, ]+ waited in {CALL} for replica 1, which did not", message)
    assert re.search("replica 1 did not return|no answer came from replicas? 1", message)


@pytest.mark.parametrize(
    ("victim", "number"), [("launcher", signal.SIGINT), (1, signal.SIGTERM), (1, signal.SIGKILL)]
)
def test_a_signal_leaves_nothing_behind(tools, mpirun, functions, victim, number):
    words = tools.arguments(tools.compile(calling("hold"), *mpi(2)), ["random"], ["out.npy"])
    before = {*tools.folder.iterdir(), tools.folder / "held"}
    with mpirun.start(tools.programs / "shoal-exec", *words, functions) as job:
        wait_until((tools.folder / "held").exists, "replica 1 is in its function")
        assert list(job.scratch.glob("vader_segment*"))
        os.kill(job.launcher.pid if victim == "launcher" else job.ranks()[victim], number)
        done = job.wait(status=None, timeout=30)
        wait_until(lambda: not job.processes(), "every process has ended")
        assert not list(job.scratch.glob("vader_segment*"))
    assert set(tools.folder.iterdir()) == before
    if victim == 1:
        assert re.search(rf"replica 0 was waiting in {CALL} for replica 1", done.stderr)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("SHOAL_MPI", "missing.so", "cannot open an MPI library (missing.so"),
        ("SHOAL_MPI", "libm.so.6", "'libm.so.6' does not define MPI_Init_thread"),
        ("SHOAL_MPI_MESSAGE_BYTES", "7", "SHOAL_MPI_MESSAGE_BYTES: expected a whole number"),
    ],
)
def test_a_bad_variable_matters_only_to_mpi(tools, monkeypatch, name, value, expected):
    monkeypatch.setenv(name, value)
    assert expected in tools.error(DRIFT, ["random"], *mpi(1))
    assert tools.run(DRIFT, ["random"], "--replicas=1").outputs[0].shape == (1, 1024)


def test_nothing_links_mpi(build_dir):
    files = [build_dir / name for name in ["bin/shoal-exec", "bin/shoal-run", "lib/libshoal.so"]]
    assert "libmpi" not in subprocess.check_output(["ldd", *files], text=True)
