"""Launchers that say little, and signals as they deliver them, on simulated GPUs."""

import signal
import uuid

import pytest
from Mpi.launch import wait_until
from Tools.test_signals import ENDLESS, counting, saved_step

from .conftest import torchrun
from .programs import NCCL, SUM, X
from .test_processes import check_sum, free_port, mpich, on_two_machines, open_mpi, srun

pytestmark = pytest.mark.gpu


def without(variables, *names):
    return lambda *place: {n: v for n, v in variables(*place).items() if n not in names}


@pytest.mark.parametrize(
    ("variables", "missing"),
    [
        (torchrun, ["LOCAL_WORLD_SIZE"]),
        (torchrun, ["LOCAL_WORLD_SIZE", "LOCAL_RANK", "TORCHELASTIC_RUN_ID"]),
        (open_mpi, ["OMPI_COMM_WORLD_LOCAL_SIZE"]),
        (mpich, ["MPI_LOCALNRANKS", "MPI_LOCALRANKID"]),
        (srun, ["SLURM_STEP_NUM_NODES"]),
    ],
)
def test_a_size_and_a_rank_are_enough(tools, launcher, counts, variables, missing):
    launcher.variables = without(variables, *missing)
    check_sum(tools)
    assert {n: gpu["total"]["graph_launches"] for n, gpu in counts().items()} == {0: 1, 1: 1}
    assert len((tools.folder / "counts.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("variables", "host"), [(on_two_machines, "127.0.0.1"), (torchrun, "0x7f000001")]
)
def test_they_meet_at_the_master_address(tools, launcher, monkeypatch, variables, host):
    launcher.variables = without(variables, "LOCAL_WORLD_SIZE")
    monkeypatch.setenv("MASTER_ADDR", host)
    monkeypatch.setenv("MASTER_PORT", str(free_port() - 1))
    check_sum(tools)


def test_the_outer_launcher_knows_the_machines(tools, launcher, monkeypatch):
    launcher.variables = without(torchrun, "LOCAL_WORLD_SIZE")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    assert "give --rendezvous HOST:PORT" in tools.error(SUM, [X], *NCCL)


def test_a_process_for_each_machine_runs_all_of_its_replicas(tools, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "5")
    monkeypatch.setenv("RANK", "3")
    check_sum(tools)


@pytest.mark.parametrize("victims", [[1], [0, 1]])
def test_a_signal_saves_one_step_of_all_processes(tools, launcher, victims):
    words = [tools.compile(counting(), *NCCL), "--input=[0,0]", "--input=random", *ENDLESS[:2]]
    job = uuid.uuid4()
    processes = [launcher._start("shoal-exec", words, rank, job) for rank in range(2)]
    try:
        wait_until((tools.folder / "ck").exists, "steps are being taken")
        for victim in victims:
            processes[victim].send_signal(signal.SIGTERM)
        errors = [process.communicate(timeout=60)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    for error in errors:
        assert f"interrupted after step {saved_step(tools)}," in error
