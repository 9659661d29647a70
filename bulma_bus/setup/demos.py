"""The demos, each played in a throwaway home and repository."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BadInput, BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Location
from bulma_bus.core.program import NAME
from bulma_bus.core.text import did_you_mean, one_line
from bulma_bus.hosts.claude_transcripts import slug
from bulma_bus.hosts.session import without_identity
from bulma_bus.setup.skills import bundle

_PROGRAM = shlex.join([sys.executable, "-m", "bulma_bus"])
_FOREIGN = ("BULMA_", "GIT_", "XDG_", "CLAUDE_", "CODEX_")
_FOR_AGENTS = ("Next:", "Request:", "The job began with", "STATE (")


class Shown(Frozen):
    """A command of a demo, and what it printed."""

    command: str
    output: str


class Scene(Frozen):
    """One step of a demo: what it is about, and the commands that show it."""

    title: str
    shown: tuple[Shown, ...]


def play(story: str) -> tuple[Scene, ...]:
    stories = {each.__name__: each for each in (handoff, mail, night, team, workflow)}
    if story not in stories:
        raise BadInput(f"There is no demo '{one_line(story, 40)}'. {did_you_mean(story, stories)}")
    if not shutil.which("git"):
        raise BusError("The demo cannot run git: it is not on the PATH. Install it, and try again.")
    with tempfile.TemporaryDirectory(prefix="bulma-demo-") as folder:
        stories[story](stage := Stage(Path(folder).resolve()))
    return tuple(stage.scenes)


class Stage:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.checkout = home / "app"
        self.scenes: list[Scene] = []
        self.env = {key: value for key, value in without_identity(os.environ).items() if not key.startswith(_FOREIGN)}
        self.env |= {"HOME": str(home), "BULMA_HOME": str(home / ".bulma"), "GIT_CONFIG_NOSYSTEM": "1"}
        # A new HOME would hide packages that were installed for the user.
        self.env["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in sys.path)
        self.write(home / ".gitconfig", "[user]\nname = demo\nemail = demo@example.com\n")
        self.checkout.mkdir()
        self.shell("git init && git checkout -b login-form && git commit --allow-empty -m 'Add the login form'")
        self.bus = Location.find(self.checkout, home / ".bulma").checkout.bus

    def scene(self, title: str) -> None:
        self.scenes.append(Scene(title, ()))

    def write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def worktree(self, name: str) -> Path:
        self.shell(f"git worktree add -b {name} ../{name}")
        return self.home / name

    def shell(self, line: str, folder: Path | None = None, expect: int = 0, stdin: int = subprocess.DEVNULL) -> str:
        """Run a line without showing it."""
        done = subprocess.run(
            ["/bin/sh", "-c", line],
            cwd=folder or self.checkout,
            env=self.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        if done.returncode != expect:
            raise BusError(f"The demo expected exit {expect} from {line}, but: {done.stdout.strip()}")
        return done.stdout

    def show_shell(self, line: str) -> None:
        self.show(line, self.shell(line))

    def run(
        self,
        line: str,
        *,
        expect: int = 0,
        folder: Path | None = None,
        brief: bool = False,
        session: str = "",
        stdin: int = subprocess.DEVNULL,
    ) -> str:
        """Run one bus command and show it. `brief` leaves out the request, the STATE and the next commands."""
        self.env["CODEX_SESSION_ID"] = session and f"demo-{session}"
        output = self.shell(f"{_PROGRAM} {line}", folder, expect, stdin)
        shown = _shortened(output) if brief else output
        where = session and f"  # in {session}'s session"
        self.show(f"{NAME} {line}{where}", f"{shown}(exit {expect})" if expect else shown)
        return output

    def run_and_die(self, line: str) -> None:
        """Run one bus command from a shell that SIGKILL ends as soon as the command has succeeded."""
        line += " && kill -KILL $$"
        self.show(f"{NAME} {line}", _shortened(self.shell(f"{_PROGRAM} {line}", expect=-signal.SIGKILL)))

    def cat(self, name: str) -> None:
        self.show(f"cat {name}", (self.bus / name).read_text(encoding="utf-8") or "(empty)")

    def show(self, command: str, output: str) -> None:
        for program in (_PROGRAM, str(Path(sys.executable).with_name(NAME))):
            output = output.replace(program, NAME)
        output = output.replace(str(self.bus.parent), "~/.bulma/<slug>").replace(str(self.home), "~")
        last = self.scenes[-1]
        self.scenes[-1] = last.replace(shown=(*last.shown, Shown(command.replace(str(self.home), "~"), output)))


def _shortened(output: str) -> str:
    """Without what only an agent needs."""
    parts = (part for part in output.split("\n\n") if not part.startswith(_FOR_AGENTS))
    return "\n".join(line for line in "\n\n".join(parts).split("\n") if not line.startswith("Load: nothing"))


_PR = "https://github.com/acme/app/pull"


def handoff(stage: Stage) -> None:
    stage.scene("An agent dies halfway through a change, and leaves no notes. A new one asks what happened.")
    _leave_a_dead_session(stage)
    stage.run("resume", brief=True)
    shutil.rmtree(stage.home / ".claude")
    stage.shell("git add . && git commit -m 'Reject an empty password'")

    stage.scene("Larger work gets a job, which goes from developer to QA. From here on, outputs are shortened.")
    stage.run("start developer --job dev-abc-123 --body 'ABC-123: add a login form.'", brief=True)
    stage.run(f"switch qa --pr {_PR}/7 --body 'Check the login form.'", brief=True)
    stage.run("step execute --set passed=desktop")
    for name in ("STACK.md", "ENVELOPE.md"):
        stage.cat(name)

    stage.scene("A second PR wants QA. There is never a second QA, so it queues.")
    stage.run(f"switch qa --pr {_PR}/8 --body 'Check the search box.'", brief=True)

    stage.scene("The QA session crashes. Two hours later, a new one asks where the work stands.")
    _age_the_claim(stage)
    stage.run("resume")

    stage.scene("It takes the QA run up again and gives its verdict, and the developer ends the job.")
    stage.run("qa renew dev-abc-123", brief=True)
    stage.run("finish qa PASS --job dev-abc-123 --body 'Login works on a desktop and a phone.'", brief=True)
    stage.run("finish developer done", brief=True)

    stage.scene("The queued PR gets its turn, and nothing is left.")
    stage.run("qa next", brief=True)
    stage.run("finish qa PASS --job qa-pr-8", brief=True)
    stage.run("finish developer done", brief=True)
    stage.cat("log.md")
    stage.run("doctor")


def _leave_a_dead_session(stage: Stage) -> None:
    """An edited file, and a made-up transcript in Claude Code's form."""
    file = stage.checkout / "login.py"
    stage.write(file, "def validate(password): ...\n")
    turns = (
        ("user", {"type": "text", "text": "Add a login form. Reject an empty password."}),
        ("assistant", {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": str(file)}}),
        ("user", {"type": "tool_result", "tool_use_id": "1", "content": "Written."}),
        ("assistant", {"type": "tool_use", "id": "2", "name": "Bash", "input": {"command": "pytest -q"}}),
        ("user", {"type": "tool_result", "tool_use_id": "2", "is_error": True, "content": "Exit code 1\n1 failed"}),
        ("assistant", {"type": "text", "text": "An empty password still gets through. I will check it in validate()."}),
    )
    place = {"cwd": str(stage.checkout), "timestamp": stamp(time.time())}
    records = ({"type": role, **place, "message": {"role": role, "content": [block]}} for role, block in turns)
    transcript = stage.home / ".claude" / "projects" / slug(str(stage.checkout)) / "demo.jsonl"
    stage.write(transcript, "".join(json.dumps(record) + "\n" for record in records))


def _age_the_claim(stage: Stage) -> None:
    path, line = stage.bus / "JOBS.md", f'qa_claimed_at: "{stamp(time.time() - 2 * 3600)}"'
    stage.write(path, re.sub(r"qa_claimed_at: .*", line, path.read_text(encoding="utf-8")))
    stage.show("$EDITOR JOBS.md  # instead of waiting", line)


def mail(stage: Stage) -> None:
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


_TEAM_PLAN = """\
tasks:
  - {name: api, title: Add the login route, paths: [api], budget: {turns: 10}}
  - {name: web, title: Add the login form, paths: [web]}
  - {name: ship, title: Deploy the login, needs: [api, web], assign: ada}
"""


def team(stage: Stage) -> None:
    stage.scene("A coordinator and two builders join. Each builder binds a git worktree of its own.")
    folders = {name: stage.worktree(name) for name in ("ada", "bob")}

    def by(name: str, line: str, expect: int = 0) -> None:
        stage.run(line, session=name, folder=folders.get(name), expect=expect, brief=True)

    def commit(name: str, *files: str) -> None:
        for file in files:
            stage.write(folders[name] / file, "login\n")
        stage.shell("git add . && git commit -m 'Add the login'", folders[name])
        stage.show(f"git commit {' '.join(files)}  # in {name}'s worktree", "")

    by("lead", "join lead --role coordinator")
    for name in folders:
        by(name, f"join {name} --type builder")
        by(name, "worktree bind")

    stage.scene("The coordinator records the decision, then adds the whole plan in one commit.")
    by("lead", "decision new 'Keep sessions in cookies' --body 'No session store to run.'")
    stage.write(stage.checkout / "plan.yaml", _TEAM_PLAN)
    stage.show_shell("cat plan.yaml")
    by("lead", "task import plan.yaml")

    stage.scene("A task has one holder, and none starts before its prerequisites.")
    by("ada", "task claim --next")
    by("bob", "task claim 1", 3)
    by("bob", "task claim 3", 3)
    by("bob", "task claim --next")
    by("bob", "progress start 'Laying out the form.'")
    by("lead", "status")

    stage.scene("They build. bob strays outside his paths, and the check says so.")
    commit("ada", "api/login.py")
    commit("bob", "web/login.html", "api/stray.py")
    by("bob", "task check")
    stage.shell("git rm api/stray.py && git commit -m 'Leave the API alone'", folders["bob"])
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


def workflow(stage: Stage) -> None:
    stage.scene("A team keeps its own roles in .bulma/workflow.yaml. All of this is in a throwaway home.")
    shutil.copytree(bundle() / "examples" / "workflow", stage.checkout / ".bulma")
    stage.shell("git branch older && git add .bulma && git commit -m 'Describe our workflow'")
    stage.run("workflow")

    stage.scene("After every step the session is killed, and the next takes its command from what resume prints.")
    stage.run_and_die("start planner --job t-1 --body 'Let users reset their password.'")
    _step(stage, "finish planner READY", "Mail a link with a token.")
    stage.run("resume")

    stage.scene("The implementer commits, and calls e2e, which takes one of the two browsers.")
    stage.show_shell("git commit --quiet --allow-empty --message 'Add the password reset'")
    _step(stage, "switch e2e", "Try a reset.")
    stage.run("lock list")
    _step(stage, "finish e2e PASS", "The link works.")
    _step(stage, "finish implementer DONE", "The token is new input.")

    stage.scene("Someone checks out a branch that has no workflow file. The job keeps the one it started with.")
    stage.show_shell("git checkout --quiet older")
    stage.show_shell("ls -A")
    _step(stage, "finish security FAIL", "The token never expires.")
    stage.show_shell("git checkout --quiet login-form")

    stage.scene("The review failed, so the implementer has its second lap, and makes a new commit.")
    stage.show_shell("git commit --quiet --allow-empty --message 'Let the token expire'")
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


def _step(stage: Stage, hop: str, body: str) -> None:
    """Make a hop with the very command that `resume` prints for it."""
    briefing = stage.shell(f"{_PROGRAM} resume")
    flags = next((line.partition(f" {hop} ")[2] for line in briefing.splitlines() if f" {hop} --job" in line), "")
    if not flags:
        raise BusError(f"The demo expected resume to offer {hop}, but: {briefing.strip()}")
    stage.run_and_die(f"{hop} {flags} --body {shlex.quote(body)}")


_PLAN = """\
tasks:
  - {name: login, title: Add the login route}
  - {name: logout, title: Add the logout route}
  - {name: form, title: Add the login form, needs: [login]}
"""
_TESTS = """\
for route in $(cat routes); do
  [ -e "$route.html" ] || { echo "FAIL: /$route has no page"; exit 1; }
done
"""
# The tasks add a line in the same place. The form forgets its page until it is told, and the logout is slow.
_AGENT = f"""\
case $(cat) in
  *'conflicts in routes'*) sed '/^[<=>]/d' routes > both && mv both routes ;;
  *'has no page'*) touch form.html ;;
  *'Add the login form'*) echo form >> routes ;;
  *'Add the login route'*) echo login >> routes && touch login.html ;;
  *) echo logout >> routes && touch logout.html
     for _ in $(seq 300); do git log --format=%s night | grep -q 'login form' && break; sleep 0.1; done ;;
esac
git add . && git commit --quiet --message "Work on $BULMA_TASK"
{_PROGRAM} task done "$BULMA_TASK" --body 'It is in, and the tests pass.'
"""


def night(stage: Stage) -> None:
    stage.write(stage.home / "agent.sh", _AGENT)
    stage.write(stage.home / "plan.yaml", _PLAN)
    stage.write(stage.checkout / "test.sh", _TESTS)
    stage.shell("touch routes && git branch --move main && git add . && git commit --amend -m 'Begin the app'")

    stage.scene("In the evening you add three tasks. A short script stands in for the agent.")
    stage.show_shell("cat ../plan.yaml")
    controller, terminal = os.openpty()  # the bus knows a person by their terminal
    with open(controller, "rb"), open(terminal, "rb"):
        stage.run("task import ../plan.yaml", stdin=terminal)

    stage.scene("One agent says that its tests pass when they do not, and two tasks conflict. Both are sent back.")
    agent = shlex.quote(str(stage.home / "agent.sh"))
    stage.run(f"run --tasks --parallel 2 --check 'sh test.sh' --land night -- sh {agent}")

    stage.scene("In the morning, the branch has one commit for each task, and each of those has passed your check.")
    stage.run("inbox")
    stage.show_shell("git log --first-parent --format=%s night")
    stage.show_shell("git merge --quiet night && sh test.sh && echo green")
