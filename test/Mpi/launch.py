"""Runs jobs under real launchers, on loopback and shared memory, and leaves no process behind."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

# A test machine has fewer cores than a job has processes, so waits must yield.
VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "UCX_TLS": "self,sm",
    "HWLOC_COMPONENTS": "-opencl,-gl,-cuda,-nvml",
}
OPEN_MPI = ["mpirun.openmpi"]
MPICH = ["mpirun.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


class Job:
    """A launcher and all that it starts, which a variable in their environment marks."""

    def __init__(self, command, folder, stderr=None, **variables):
        self.command = [str(word) for word in command]
        self.folder, self.stderr = folder, stderr
        self._mark = uuid.uuid4().hex
        self.variables = VARIABLES | variables | {"SHOAL_TEST_JOB": self._mark}

    def __enter__(self):
        # Open MPI's shared memory and session files go here.
        self.scratch = Path(tempfile.mkdtemp())
        places = ["OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory"]
        with (self.scratch / "out").open("w") as out, (self.scratch / "err").open("w") as err:
            self.launcher = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=os.environ | dict.fromkeys(places, str(self.scratch)) | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=self.stderr or err,
            )
        return self

    def __exit__(self, *_):
        def kill_all():
            found = self.processes()
            for pid in found:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not found

        self.launcher.kill()
        self.launcher.wait()
        wait_until(kill_all, "the job's processes are gone")
        shutil.rmtree(self.scratch)

    def processes(self):
        """Returns the environment of each live process, by its id."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if self._mark in (text := path.read_text(errors="replace")):
                    pairs = (entry.partition("=") for entry in text.split("\0"))
                    found[int(path.parent.name)] = {name: value for name, _, value in pairs}
        return found

    def ranks(self):
        """Returns the id of each live process that has a rank, by that rank."""
        return {
            int(rank): pid
            for pid, variables in self.processes().items()
            if (rank := variables.get("OMPI_COMM_WORLD_RANK", variables.get("PMI_RANK")))
        }

    def wait(self, status=0, timeout=120):
        """Returns the completed launcher. A `status` of None stands for any but 0."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.launcher.wait(timeout)
        code = self.launcher.returncode
        out, err = ((self.scratch / name).read_text(errors="replace") for name in ("out", "err"))
        if code is None or (code == 0 if status is None else code != status):
            command = shlex.join(self.command)
            pytest.fail(f"expected status {status}, but got {code} from\n{command}\n{err[-4000:]}")
        return subprocess.CompletedProcess(self.command, code, out, err)


class Launcher:
    """Makes `tools` run programs under a launcher, in `size` processes."""

    def __init__(self, tools, words, **variables):
        self.tools, self.words, self.variables = tools, words, variables
        self.size = 2
        # By rank, more arguments.
        self.arguments = {}
        self._call_alone, tools.call = tools.call, self._call

    def start(self, *command, stderr=None):
        words = [*self.words, "-n", self.size, *command]
        if self.arguments:
            each = [["-n", 1, *command, *self.arguments.get(r, []), ":"] for r in range(self.size)]
            words = [*self.words, *(word for part in each for word in part)][:-1]
        return Job(words, self.tools.folder, stderr, **self.variables)

    def run(self, *command, status=0, timeout=120):
        with self.start(*command) as job:
            return job.wait(status, timeout)

    @contextlib.contextmanager
    def aside(self):
        """Lets `tools` run programs by themselves for a while."""
        self.tools.call = self._call_alone
        yield
        self.tools.call = self._call

    def _call(self, tool, *arguments, status=0, timeout=120):
        if tool not in ("shoal-run", "shoal-exec"):
            return self._call_alone(tool, *arguments, status=status, timeout=timeout)
        return self.run(self.tools.programs / tool, *arguments, status=status, timeout=timeout)
