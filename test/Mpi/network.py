"""Hosts that are network namespaces, joined by a bridge in one more.

A namespace has no name, and lasts as long as a process that holds it and waits for this one to
end. Nothing is added to the machine's own network, so no traffic can leave, several tests can run
at once, and even a test that is killed leaves nothing behind.
"""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest

SUBNET = "10.213.0"
# mpirun waits for its daemon behind a cut link until TCP gives up, which by default takes 15
# minutes. This setting belongs to the namespace.
IMPATIENT = "echo 4 > /proc/sys/net/ipv4/tcp_retries2"


def require_namespaces():
    for tool in ["ip", "unshare", "nsenter"]:
        if not shutil.which(tool):
            pytest.skip(f"needs `{tool}`, from iproute2 and util-linux")
    probe = [
        "unshare",
        "--net",
        "--uts",
        "sh",
        "-c",
        f"ip link add probe type bridge && {IMPATIENT}",
    ]
    if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        pytest.skip("needs the privilege to make network namespaces; run it as root")


class Host:
    def __init__(self, number, holders):
        # Its address is its name too, so nothing is ever looked up.
        self.address = f"{SUBNET}.{number}"
        script = f"hostname {self.address} && {IMPATIENT} && echo ready && exec cat"
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pid = holders.enter_context(holder).pid
        assert holder.stdout.readline() == b"ready\n"
        self.enter = ["nsenter", "--target", str(self.pid), "--net", "--uts"]

    def ip(self, *lines):
        subprocess.run(
            [*self.enter, "ip", "-batch", "-"], input="\n".join(lines).encode(), check=True
        )

    def configure(self, device):
        self.ip(
            "link set lo up",
            f"address add {self.address}/24 dev {device}",
            f"link set {device} up",
        )

    def bytes_sent(self):
        table = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.split()[9]) for line in table if "eth0:" in line)


class Network(contextlib.ExitStack):
    """The launcher runs where the bridge is, and starts a daemon on each host."""

    def build(self, count, folder):
        self.switch = Host(100, self)
        self.switch.ip("link add bridge0 type bridge")
        self.switch.configure("bridge0")
        self.hosts = [Host(number + 1, self) for number in range(count)]
        for number, host in enumerate(self.hosts):
            self.switch.ip(
                f"link add port{number} type veth peer name eth0 netns {host.pid}",
                f"link set port{number} master bridge0 up",
            )
            host.configure("eth0")

        # Stands in for ssh.
        self.agent = folder / "agent"
        cases = "".join(f"{h.address}) enter='{' '.join(h.enter)}';; " for h in self.hosts)
        self.agent.write_text(
            f'#!/bin/sh\ncase $1 in {cases}*) exit 1;; esac\nshift\nexec $enter sh -c "$*"\n'
        )
        self.agent.chmod(0o755)
        return self

    def open_mpi(self):
        """Returns the words that start a process on each host, with only TCP between them."""
        settings = {
            "plm_rsh_agent": self.agent,
            "plm_rsh_no_tree_spawn": 1,
            "orte_leave_session_attached": 1,
            "routed": "direct",
            "btl": "self,tcp",
            "btl_tcp_if_include": f"{SUBNET}.0/24",
            "oob_tcp_if_include": f"{SUBNET}.0/24",
            # The hosts share one kernel, and would all map their topology at one address.
            "rtc": "^hwloc",
        }
        words = [word for pair in settings.items() for word in ("--mca", *pair)]
        hosts = ",".join(host.address for host in self.hosts)
        return [*self.switch.enter, "mpirun.openmpi", *words, "--host", hosts]

    def cut(self, number):
        """Drops a host's packets from now on. As with a cut far away, it sees no error."""
        self.switch.ip(f"link set port{number} nomaster")
