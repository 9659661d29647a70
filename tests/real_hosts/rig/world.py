"""One test's surroundings: a home, a repository, a network and a model."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

from real_hosts.rig.model import Model
from real_hosts.rig.network import Network
from real_hosts.rig.waiting import PATIENCE_SECONDS
from support import git, put


class World:
    def __init__(self, root, program, host_programs):
        self.root, self.program, self.host_programs = root, program, host_programs
        self.home, self.repo, temporary = root / "home", root / "app", root / "tmp"
        self.bulma_home = self.home / ".bulma"
        for folder in (self.home, self.repo, temporary):
            folder.mkdir()
        put(self.home / ".gitconfig", "[user]\nname = test\nemail = test@example.com\n")
        git(self.repo, "init", "--quiet", "--initial-branch=main")
        git(self.repo, "commit", "--quiet", "--allow-empty", "--message=Begin")
        self.terminals, self._started = [], []
        self.network = Network()
        self.model = Model(self.network.listener)
        self.env = {
            "HOME": str(self.home),
            "BULMA_HOME": str(self.bulma_home),
            "PATH": f"{host_programs}:{program.parent}:{Path(shutil.which('node')).parent}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TMPDIR": str(temporary),
            "XDG_RUNTIME_DIR": str(temporary),
            "HTTP_PROXY": self.model.url,
            "HTTPS_PROXY": self.model.url,
            "NO_PROXY": "127.0.0.1",
        }

    def start(self, *words, **env):
        """Start a process in the world's network, with none of the test's own environment."""
        output = self.root / f"output-{len(self._started)}"
        with output.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen([*self.network.enter, *words], cwd=self.repo, env=self.env | env, **streams)
        process.output = output
        self._started.append(process)
        return process

    def run(self, *words, code=0, **env):
        """Run a process to its end, and return all that it printed."""
        process = self.start(*words, **env)
        try:
            process.wait(2 * PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{words} did not exit. It printed: {process.output.read_text()}") from None
        printed = process.output.read_text()
        assert code in (None, process.returncode), f"{words} exited with {process.returncode}: {printed}"
        return printed

    def bus(self, line, **options):
        """Run `bulma-bus` outside any host."""
        return self.run(self.program, *shlex.split(line), **options)

    def json(self, line):
        return json.loads(self.bus(f"{line} --json"))

    def agent(self, name):
        """An agent's entry in `agents --json`; empty if there is none."""
        return next((agent for agent in self.json("agents")["agents"] if agent["name"] == name), {})

    def mail(self, name, body="Hello."):
        """Send a message from bob."""
        if not self.agent("bob"):
            self.bus("join bob")
        self.bus(f"send {name} {shlex.quote(body)} --as bob")

    def describe(self):
        shown = [f"--- the model was shown\n{each.news[-1200:]}" for each in self.model.requests if not each.is_aside]
        screens = [f"--- terminal {terminal.pane}\n{terminal.screen()}" for terminal in self.terminals]
        return "\n".join(shown + screens)

    def close(self):
        self.network.close()
        for process in self._started:
            process.wait()
        self.model.close()
