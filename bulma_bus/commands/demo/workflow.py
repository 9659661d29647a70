"""The workflow of examples/workflow, from a ticket to its release, with no session living longer than one step."""

from __future__ import annotations

import shlex
import shutil

from bulma_bus.commands.demo.stage import Scene, Stage, throwaway_stage
from bulma_bus.errors import BusError
from bulma_bus.hosts import bundle


def play() -> tuple[Scene, ...]:
    with throwaway_stage() as stage:
        stage.scene("A team keeps its own roles in .bulma/workflow.yaml. All of this is in a throwaway home.")
        stage.git("branch", "older")
        shutil.copytree(bundle.example_workflow(), stage.checkout / ".bulma")
        stage.git("add", ".bulma")
        stage.git("commit", "--quiet", "--message", "Describe our workflow")
        stage.run("workflow")

        stage.scene("After every step the session is killed, and the next takes its command from what resume prints.")
        stage.run_and_die("start planner --job t-1 --body 'Let users reset their password.'")
        _step(stage, "finish planner READY", "Mail a link with a token.")
        stage.run("resume")

        stage.scene("The implementer commits, and calls e2e, which takes one of the two browsers.")
        _commit(stage, "Add the password reset")
        _step(stage, "switch e2e", "Try a reset.")
        stage.run("lock list")
        _step(stage, "finish e2e PASS", "The link works.")
        _step(stage, "finish implementer DONE", "The token is new input.")

        stage.scene("Someone checks out a branch that has no workflow file. The job keeps the one it started with.")
        _git(stage, "checkout", "--quiet", "older")
        stage.show("ls -A", "\n".join(sorted(path.name for path in stage.checkout.iterdir())))
        _step(stage, "finish security FAIL", "The token never expires.")
        _git(stage, "checkout", "--quiet", "login-form")

        stage.scene("The review failed, so the implementer has its second lap, and makes a new commit.")
        _commit(stage, "Let the token expire")
        _step(stage, "finish implementer DONE", "The token lasts an hour.")

        stage.scene("The release cannot begin on a PASS that e2e gave for the older commit.")
        stage.run("finish security PASS --job t-1", expect=3)
        _step(stage, "switch e2e", "Try a reset again.")
        _step(stage, "finish e2e PASS", "It works, and an old link is refused.")
        _step(stage, "finish security PASS", "Nothing left to fix.")

        stage.scene("The release has staging to itself, among all repositories, until it has shipped.")
        stage.run("lock list")
        _step(stage, "finish release SHIPPED", "Version 1.4.")
        stage.cat("log.md")
        stage.run("status", brief=True)
        stage.run("doctor")
        return tuple(stage.scenes)


def _step(stage: Stage, hop: str, body: str) -> None:
    """Make a hop with the very command that `resume` prints for it."""
    briefing = stage.output_of("resume")
    flags = next((line.partition(f" {hop} ")[2] for line in briefing.splitlines() if f" {hop} --job" in line), "")
    if not flags:
        raise BusError(f"The demo expected resume to offer {hop}, but: {briefing.strip()}")
    stage.run_and_die(f"{hop} {flags} --body {shlex.quote(body)}")


def _commit(stage: Stage, message: str) -> None:
    _git(stage, "commit", "--quiet", "--allow-empty", "--message", message)


def _git(stage: Stage, *words: str) -> None:
    stage.show(shlex.join(("git", *words)), stage.git(*words))
