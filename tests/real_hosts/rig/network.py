"""A network namespace that has only loopback. Run as a script, this file is the process that holds it open."""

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
            self._holder = subprocess.Popen(["unshare", "--net", *create, sys.executable, "-P", __file__], stdin=theirs)
        _, descriptors, _, _ = socket.recv_fds(self._line, 1, 1)
        if not descriptors:
            raise RuntimeError("The hosts run only in a network namespace, and `unshare --net` could not make one.")
        self.listener = socket.socket(fileno=descriptors[0])
        self.listener.set_inheritable(False)
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", *join]
        self._id = _namespace(self._holder.pid)
        assert self._id not in (None, _namespace(os.getpid()))

    def processes(self):
        """Everything that was started in here, daemons too. A host's sandbox has a namespace of its own."""
        found = set()
        for process in psutil.process_iter():
            if process.pid != self._holder.pid and _namespace(process.pid) == self._id:
                with suppress(psutil.NoSuchProcess):
                    found.update([process, *process.children(recursive=True)])
        return found

    def close(self):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._line.close()
        self._holder.wait()


def _namespace(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return None


def _hold():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network has more than loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}, check=True)
    line = socket.socket(fileno=0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(line, [b"."], [listener.fileno()])
    line.recv(1)


if __name__ == "__main__":
    _hold()
