"""A coordinator and two builders, each builder in a worktree of its own."""

from __future__ import annotations

from pathlib import Path

from bulma_bus.commands.demo.stage import Scene, Stage, throwaway_stage

_PLAN = """\
tasks:
  - {name: api, title: Add the login route, paths: [api], budget: {turns: 10}}
  - {name: web, title: Add the login form, paths: [web]}
  - {name: ship, title: Deploy the login, needs: [api, web], assign: ada}
"""


def play() -> tuple[Scene, ...]:
    with throwaway_stage() as stage:
        stage.scene("A coordinator and two builders join. Each builder binds a git worktree of its own.")
        folders = {name: stage.worktree(name) for name in ("ada", "bob")}

        def by(name: str, line: str, expect: int = 0) -> None:
            stage.run(line, session=name, folder=folders.get(name), expect=expect, brief=True)

        by("lead", "join lead --role coordinator")
        for name in folders:
            by(name, f"join {name} --type builder")
            by(name, "worktree bind")

        stage.scene("The coordinator records the decision, then adds the whole plan in one commit.")
        by("lead", "decision new 'Keep sessions in cookies' --body 'No session store to run.'")
        (stage.checkout / "plan.yaml").write_text(_PLAN, encoding="utf-8")
        stage.show("cat plan.yaml", _PLAN)
        by("lead", "task import plan.yaml")

        stage.scene("A task has one holder, and none starts before its prerequisites.")
        by("ada", "task claim --next")
        by("bob", "task claim 1", 3)
        by("bob", "task claim 3", 3)
        by("bob", "task claim --next")
        by("bob", "progress start 'Laying out the form.'")
        by("lead", "status")

        stage.scene("They build. bob strays outside his paths, and the check says so.")
        _commit(stage, folders["ada"], "api/login.py")
        _commit(stage, folders["bob"], "web/login.html", "api/stray.py")
        by("bob", "task check")
        stage.git("rm", "--quiet", "api/stray.py", folder=folders["bob"])
        stage.git("commit", "--quiet", "--message", "Leave the API alone", folder=folders["bob"])
        for number, name in enumerate(folders, 1):
            by(name, f"artifact add commit HEAD --task {number}")
            by(name, f"task done {number} --artifact {number} --body 'Done, with tests.'")

        stage.scene("The last task opens for ada. Deploying needs a person's code, and no agent can make one.")
        by("ada", "read")
        by("ada", "task claim --next")
        by("lead", "approval grant deploy --task 3", 3)
        by("ada", "task block 3 'It needs a deploy approval.'")
        by("ada", "memory add 'Every deploy needs an approval code' --tags deploy")

        stage.scene("The coordinator finds the results in its mail.")
        for line in ("read", "task list --all", "doctor"):
            by("lead", line)
        return tuple(stage.scenes)


def _commit(stage: Stage, folder: Path, *files: str) -> None:
    for file in files:
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text("login\n", encoding="utf-8")
    stage.git("add", ".", folder=folder)
    stage.git("commit", "--quiet", "--message", "Add the login", folder=folder)
    stage.show(f"git commit {' '.join(files)}  # in {folder.name}'s worktree", "")
