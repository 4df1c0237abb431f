"""One trace holds every process's timeline."""

from Costs.programs import SUM
from Costs.test_views import read_lanes

from .programs import mpi


def test_the_first_process_writes_the_calls_of_all(tools, mpirun):
    tools.run(SUM, ["random"], *mpi(mpirun.size), "--steps=2", "--trace=trace.json")
    lanes = read_lanes(tools.folder / "trace.json")
    for replica in range(mpirun.size):
        assert [call["args"]["bytes"] for call in lanes[replica, "communication"]] == [4000, 4000]
