"""A host's terminal UI, in a tmux server that belongs to the world."""

from real_hosts.rig.waiting import until

PROMPTS = ("❯", "›")


class Terminal:
    def __init__(self, host, words, env):
        self._host, self._world = host, host.world
        self.socket = self._world.root / "tmux"
        command = ["env", *(f"{name}={value}" for name, value in env.items()), *words]
        session = ["new-session", "-d", "-x", "160", "-y", "50", "-P", "-F", "#{pane_id}", *command]
        self.pane = self._tmux("set-option", "-g", "remain-on-exit", "on", ";", *session).strip()
        self._world.terminals.append(self)

    def turn(self, *steps, prompt=None):
        """Type a prompt, let the model play the steps, and wait until the host is idle again."""
        prompt, turn = self._host.prepare(prompt, steps)
        self.submit(prompt)
        return self.finish(turn)

    def finish(self, turn):
        self.wait_for(turn.wait().last_words)
        self.wait_until_idle()
        return turn

    def submit(self, text):
        self.press("-l", text)
        until(lambda: text in self._input(), f"{text!r} to be typed")
        until(lambda: self._enter(text), f"{text!r} to be taken")

    def clear(self):
        self.submit("/clear")
        until(lambda: "Finished" not in self.screen(), "the conversation to be cleared")
        self.wait_until_idle()

    def quit(self):
        self.submit("/exit")
        until(self._has_ended, "the host to exit")

    def press(self, *keys):
        self._tmux("send-keys", "-t", self.pane, *keys)

    def screen(self):
        return self._tmux("capture-pane", "-p", "-t", self.pane).rstrip()

    def wait_for(self, text):
        until(lambda: text in self.screen(), f"the screen to show {text!r}")

    def wait_until_idle(self):
        until(lambda: self._host.is_idle(self.screen()), "the host to be idle")

    def _input(self):
        """The last line that begins with a prompt. A menu of commands may be open, and its choice has one too."""
        lines = [line for line in self.screen().splitlines() if line.startswith(PROMPTS)]
        return "".join(lines[-1:])

    def _enter(self, text):
        """An Enter that follows the text too closely is taken for part of a paste, so it may need repeating."""
        if text not in self._input() or self._has_ended():
            return True
        self.press("Enter")
        return False

    def _has_ended(self):
        return self._tmux("display-message", "-p", "-t", self.pane, "#{pane_dead}").strip() == "1"

    def _tmux(self, *words):
        return self._world.run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words)
