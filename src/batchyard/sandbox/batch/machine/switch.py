"""This program builds an account's private network. It runs as root of its own user and network namespaces.

It reads a node's address on each line of its input, and answers with the id of a process in that node's network
namespace. It ends when its input is closed.
"""

import os
import subprocess
import sys

from pyroute2 import IPRoute, netns

_PREFIX_LENGTH = 16
"""An account numbers its nodes from 10.0.0.4 up, so this puts them all in the one subnet 10.0.0.0/16."""


def _start_holder() -> "subprocess.Popen[bytes]":
    """Starts a process that only keeps a new network namespace alive, for as long as the switch lives."""
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert holder.stdout
    # The empty line shows that the namespace exists.
    holder.stdout.readline()
    return holder


def _connect_to_bridge(holder_pid: int, port_name: str) -> None:
    """Lays a virtual cable from a new port of the bridge to the interface `eth0` in the holder's namespace."""
    with IPRoute() as links:
        links.link("add", ifname=port_name, kind="veth", peer={"ifname": "eth0", "net_ns_pid": holder_pid})
        (port,) = links.link_lookup(ifname=port_name)
        (bridge,) = links.link_lookup(ifname="bridge")
        links.link("set", index=port, master=bridge, state="up")


def _assign_address(holder_pid: int, address: str) -> None:
    """Gives a node's interface its address, and brings it up.

    An interface can be configured only from inside its namespace, so the switch goes there and comes back.
    """
    own_namespace = os.open("/proc/self/ns/net", os.O_RDONLY)
    node_namespace = os.open(f"/proc/{holder_pid}/ns/net", os.O_RDONLY)
    netns.setns(node_namespace)
    with IPRoute() as links:
        (loopback,) = links.link_lookup(ifname="lo")
        (interface,) = links.link_lookup(ifname="eth0")
        links.addr("add", index=interface, address=address, prefixlen=_PREFIX_LENGTH)
        links.link("set", index=loopback, state="up")
        links.link("set", index=interface, state="up")
    netns.setns(own_namespace)
    os.close(own_namespace)
    os.close(node_namespace)


def main() -> None:
    with IPRoute() as links:
        links.link("add", ifname="bridge", kind="bridge", state="up")
    # A holder ends when its input is closed, which would happen if Python collected its `Popen`.
    holders = []
    for number, line in enumerate(sys.stdin):
        holder = _start_holder()
        holders.append(holder)
        _connect_to_bridge(holder.pid, f"port{number}")
        _assign_address(holder.pid, line.strip())
        sys.stdout.write(f"{holder.pid}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
