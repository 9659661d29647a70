"""Two agents in two worktrees: a task, a reader that fails, a reply and a topic."""

from __future__ import annotations

import re

from bulma_bus.commands.demo.stage import Scene, throwaway_stage


def play() -> tuple[Scene, ...]:
    with throwaway_stage() as stage:
        stage.scene("Two agents join, each in its own worktree. Inside a host, the session remembers the name.")
        release = stage.worktree("release")
        stage.run("join ada --role 'builds the API'", session="ada")
        stage.run("join bob --role 'cuts releases'", session="bob", folder=release)

        stage.scene("ada sends a task. It is one file, and waits for bob however long he sleeps.")
        sent = stage.run("send bob 'The tests are green; tag v1.4.' --kind task --key tag-1.4", session="ada")
        message = re.findall(r"msg-\w+", sent)[0]
        stage.cat(f"mail/bob/unread/{message}.md")

        stage.scene("Unsure whether that ran, she repeats it. The key makes that safe. Posing as bob is not.")
        stage.run("send bob 'The tests are green; tag v1.4.' --kind task --key tag-1.4", session="ada")
        stage.run("read --as bob", session="ada", expect=3)

        stage.scene("bob wakes and reads. The task stays open until he answers it.")
        for line in ("wait", "read", "whoami", f"send ada 'Tagged.' --kind result --reply-to {message}"):
            stage.run(line, session="bob", folder=release)

        stage.scene("News for everyone goes to a topic, which wakes nobody.")
        stage.run("publish releases 'v1.4 is out. Thanks, @ada.'", session="bob", folder=release)
        stage.run("read", session="ada")

        stage.scene("The person sees who is there, and who said what.")
        for line in ("agents", "transcript", "doctor"):
            stage.run(line)
        return tuple(stage.scenes)
