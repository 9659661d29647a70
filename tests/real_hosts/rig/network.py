"""A network namespace that has only loopback.

Run as a script, this file is the process that holds the namespace. When the test lets go, even by being killed, the
holder ends every process that was started in there.
"""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import psutil


class Network:
    """`listener` is a socket inside the namespace, and a command that begins with `enter` runs there."""

    def __init__(self):
        create, join = [], []
        if os.geteuid() != 0:
            create, join = ["--map-current-user", "--keep-caps"], ["--user", "--preserve-credentials"]
        self._line, theirs = socket.socketpair()
        with theirs:
            command = ["unshare", "--net", *create, sys.executable, "-P", __file__, _namespace(os.getpid())]
            self._holder = subprocess.Popen(command, stdin=theirs, start_new_session=True)
        _, descriptors, _, _ = socket.recv_fds(self._line, 1, 1)
        if not descriptors:
            self.close()
            raise RuntimeError("The hosts run only in a network namespace, and `unshare --net` could not make one.")
        self.listener = socket.socket(fileno=descriptors[0])
        self.listener.set_inheritable(False)
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", *join]

    def kill_processes(self):
        _kill_beside(self._holder.pid)

    def close(self):
        self._line.close()
        self._holder.wait()


def _namespace(pid):
    return os.readlink(f"/proc/{pid}/ns/net")


def _processes_beside(holder):
    """Daemons are found by their namespace. A host's sandbox has one of its own, so descendants count too."""
    namespace, found = _namespace(holder), []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.NoSuchProcess):
            if process.pid != holder and _namespace(process.pid) == namespace:
                found += [process, *process.children(recursive=True)]
    return found


def _kill_beside(holder):
    while processes := _processes_beside(holder):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _hold(outside):
    if _namespace(os.getpid()) == outside or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This is not a new network with only loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}, check=True)
    line = socket.socket(fileno=0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(line, [b"."], [listener.fileno()])
    line.recv(1)
    _kill_beside(os.getpid())


if __name__ == "__main__":
    _hold(sys.argv[1])
