"""A share of the random programs gives the model's results on simulated GPUs."""

import pytest
from EndToEnd.test_random_programs import check_case

pytestmark = pytest.mark.gpu


def pytest_generate_tests(metafunc):
    share = 15 if "launcher" in metafunc.fixturenames else 4
    metafunc.parametrize("case", range(metafunc.config.getoption("cases") // share))


@pytest.fixture(autouse=True)
def _vary_the_order_of_work(monkeypatch, case):
    monkeypatch.setenv("SHOAL_SIM_SEED", str(case))


def test_threads_match_the_model(tools, pytestconfig, case):
    check_case(tools, f"gpu {pytestconfig.getoption('seed')}", case, "nccl")


def test_processes_match_the_model(tools, launcher, pytestconfig, case):
    def start(replicas):
        launcher.size = replicas

    check_case(tools, f"processes {pytestconfig.getoption('seed')}", case, "nccl", start)
