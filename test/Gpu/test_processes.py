"""A process for each simulated GPU."""

import signal
import socket

import numpy as np
import pytest
from Tools.packed import packed, values
from Tools.programs import SHARED, echo
from Tools.test_checkpoints import Training

from .conftest import Launcher, torchrun
from .programs import NCCL, SUM, SUM_OF_X, X

pytestmark = pytest.mark.gpu


def open_mpi(rank, size, job):
    names = {"RANK": rank, "SIZE": size, "LOCAL_RANK": rank, "LOCAL_SIZE": size}
    return {f"OMPI_COMM_WORLD_{name}": n for name, n in names.items()} | {"PMIX_NAMESPACE": job}


def mpich(rank, size, job):
    return {"PMI_RANK": rank, "PMI_SIZE": size, "MPI_LOCALRANKID": rank, "MPI_LOCALNRANKS": size}


def srun(rank, size, job):
    names = {"PROCID": rank, "LOCALID": rank, "STEP_NUM_TASKS": size, "STEP_NUM_NODES": 1}
    return {f"SLURM_{name}": n for name, n in names.items()} | {"SLURM_JOB_ID": job}


def srun_with_a_gpu_for_each(rank, size, job):
    return srun(rank, size, job) | {"CUDA_VISIBLE_DEVICES": rank}


def on_two_machines(rank, size, job):
    alone = {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1, "CUDA_VISIBLE_DEVICES": rank}
    return torchrun(rank, size, job) | alone


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def check_sum(tools, *options):
    np.testing.assert_array_equal(tools.run(SUM, [X], *NCCL, *options).outputs[0], SUM_OF_X)


@pytest.mark.parametrize("variables", [torchrun, open_mpi, mpich, srun, srun_with_a_gpu_for_each])
def test_each_process_takes_its_own_gpu(tools, launcher, counts, variables):
    launcher.variables = variables
    check_sum(tools)
    assert {n: gpu["total"]["graph_launches"] for n, gpu in counts().items()} == {0: 1, 1: 1}
    assert len((tools.folder / "counts.jsonl").read_text().splitlines()) == 2


def test_only_the_first_process_needs_the_checkpoint(tools, launcher, rng):
    training = Training(tools, values(rng))
    launcher.arguments = {0: training.saving, 1: ["--checkpoint=no/such/folder"]}
    training.saving = []
    training.check_resumes(packed(2, 2), packed(2, 1, 2), "--backend=nccl")


def test_a_batch_script_is_not_a_launcher(tools, monkeypatch):
    for name, value in {"NTASKS": "2", "PROCID": "0", "LOCALID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    check_sum(tools)


def test_several_machines_need_an_address(tools, launcher):
    launcher.variables = on_two_machines
    assert "give --rendezvous HOST:PORT" in tools.error(SUM, [X], *NCCL)
    assert "expected HOST:PORT" in tools.error(SUM, [X], *NCCL, "--rendezvous=7")
    # 0x7f000001 is a name for 127.0.0.1 on every machine.
    assert "is a loopback address" in tools.error(SUM, [X], *NCCL, "--rendezvous=0x7f000001:7")
    check_sum(tools, f"--rendezvous=127.0.0.1:{free_port()}")


def test_torchrun_gives_the_address(tools, launcher, monkeypatch):
    launcher.variables = on_two_machines
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(free_port() - 1))
    check_sum(tools)


def test_a_port_in_use(tools, launcher):
    launcher.absent = {1}
    with socket.create_server(("127.0.0.1", 0)) as server:
        option = f"--rendezvous=127.0.0.1:{server.getsockname()[1]}"
        assert "give --rendezvous a free port" in tools.error(SUM, [X], *NCCL, option)


def test_processes_share_a_gpu_only_if_told_to(tools, launcher, monkeypatch):
    monkeypatch.setenv("SHOAL_SIM_GPUS", "1")
    message = tools.error(SUM, [X], *NCCL)
    assert "processes 0 and 1 have the same one" in message
    assert "--share-gpus" in message
    check_sum(tools, "--share-gpus")


def test_only_the_first_process_prints(tools):
    program = echo(("3xi32", "shoal.stream", "shoal.stream"), "2xf32", ("2xi8", SHARED, SHARED))
    inputs, options = ["random"] * 3, ["--steps=3"]
    expected = tools.run(program, inputs, *options, results=0).stdout
    launcher = Launcher(tools)
    outcome = tools.run(program, inputs, *options, "--backend=nccl", "--benchmark", results=0)
    assert outcome.stdout == expected
    assert outcome.report["measured_step_us"] > 0
    assert "median step" in launcher.done[0].stderr
    assert launcher.done[1].stdout + launcher.done[1].stderr == ""


@pytest.mark.parametrize("annotations", [SHARED, f"{SHARED}, shoal.stream"])
def test_shared_results_are_compared_across_processes(tools, launcher, annotations):
    rows = "[[{}]]" if "stream" in annotations else "[{}]"
    launcher.arguments = {rank: ["--input", rows.format(rank)] for rank in range(2)}
    message = tools.error(echo(("1xi32", annotations, annotations)), [], *NCCL)
    assert "expected the same bits from replicas that share it" in message


def test_the_wrong_number_of_processes(tools, launcher):
    launcher.size = 3
    assert "each of 2 replicas, but the launcher started 3" in tools.error(SUM, [X], *NCCL)


def test_a_variable_that_makes_no_sense(tools, launcher):
    launcher.absent, launcher.environments = {1}, {0: {"RANK": "2"}}
    assert "variable RANK: expected a whole number from 0 to 1" in tools.error(SUM, [X], *NCCL)


def test_processes_must_agree_on_the_run(tools, launcher):
    launcher.arguments = {1: ["--steps=2"]}
    assert "process 1 has --steps 2, while process 0 has --steps 1" in tools.error(SUM, [X], *NCCL)


@pytest.mark.parametrize(
    ("absent", "expected"), [(0, "did not find process 0"), (1, "only 1 came, and not process 1")]
)
def test_a_process_that_never_starts(tools, launcher, absent, expected):
    launcher.absent = {absent}
    assert expected in tools.error(SUM, [X], *NCCL, "--timeout=0.2")


def test_bad_input_in_one_process_stops_all(tools, launcher):
    launcher.arguments = {0: ["--input=random"], 1: ["--input=missing.npy"]}
    assert "process 1: " in tools.error(SUM, [], *NCCL)
    assert "missing.npy" in launcher.done[0].stderr
    assert "missing.npy" in launcher.done[1].stderr


@pytest.mark.parametrize("fault", ["error", "kill"])
def test_a_process_that_fails_in_a_step_stops_all(tools, launcher, fault):
    launcher.size = 3
    launcher.environments = {2: {"SHOAL_SIM_INJECT": f"{fault}=cuGraphLaunch,nth=2"}}
    launcher.statuses = {2: -signal.SIGKILL if fault == "kill" else 1}
    tools.error(SUM, ["random"], "--backend=nccl", "--replicas=3", "--steps=4")
    cause = "process 2 has ended" if fault == "kill" else "process 2: cuGraphLaunch failed"
    assert cause in launcher.done[0].stderr
    assert cause in launcher.done[1].stderr
    assert not list(tools.folder.glob(".shoal-*"))
