"""Fixtures for runs on simulated GPUs."""

import json
import os
import subprocess
import uuid

import pytest


def torchrun(rank, size, job):
    return {"RANK": rank, "WORLD_SIZE": size, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": size} | {
        "TORCHELASTIC_RUN_ID": job
    }


class Launcher:
    """Stands in for a launcher, and makes `tools` start a process for each replica.

    `tools.call` then returns process 0, once all have ended with the expected status.
    """

    def __init__(self, tools):
        self.tools = tools
        self.size = 2
        # Returns what the launcher tells a process.
        self.variables = torchrun
        # By rank: more variables, more arguments, and an exit status that differs.
        self.environments, self.arguments, self.statuses = {}, {}, {}
        self.absent = set()
        self.done = {}
        self._call_alone, tools.call = tools.call, self._call

    def _call(self, tool, *arguments, status=0):
        if tool not in ("shoal-run", "shoal-exec"):
            return self._call_alone(tool, *arguments, status=status)
        job = uuid.uuid4()
        ranks = [rank for rank in range(self.size) if rank not in self.absent]
        processes = {rank: self._start(tool, arguments, rank, job) for rank in ranks}
        try:
            for rank, process in processes.items():
                out, err = process.communicate(timeout=120)
                self.done[rank] = subprocess.CompletedProcess([], process.returncode, out, err)
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
        statuses = {rank: self.done[rank].returncode for rank in ranks}
        errors = "".join(self.done[rank].stderr for rank in ranks)
        assert statuses == {rank: self.statuses.get(rank, status) for rank in ranks}, errors
        return self.done[ranks[0]]

    def _start(self, tool, arguments, rank, job):
        variables = self.variables(rank, self.size, job) | self.environments.get(rank, {})
        return subprocess.Popen(
            [self.tools.programs / tool, *map(str, [*arguments, *self.arguments.get(rank, [])])],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=self.tools.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


@pytest.fixture
def launcher(tools):
    return Launcher(tools)


@pytest.fixture
def counts(tmp_path, monkeypatch):
    """Returns a function that gives what each GPU was asked to do, by its number."""
    path = tmp_path / "counts.jsonl"
    monkeypatch.setenv("SHOAL_SIM_COUNTS", str(path))
    return lambda: {gpu["gpu"]: gpu for gpu in map(json.loads, path.read_text().splitlines())}
