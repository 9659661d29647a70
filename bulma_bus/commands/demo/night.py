"""A backlog that `run` works through overnight, and the morning after."""

from __future__ import annotations

import json
import shlex

from bulma_bus.commands.demo.stage import Scene, throwaway_stage

_PLAN = """\
tasks:
  - {name: route, title: Add the login route}
  - {name: form, title: Add the login form, needs: [route]}
  - {name: expiry, title: Let sessions expire}
"""

# It stands in for `claude -p`. Like a model, it knows only what its prompt says.
_AGENT = """\
prompt=$(cat)
case $prompt in
  *'Thirty days'*) ;;
  *'Let sessions expire'*) exec bulma-bus task block "$BULMA_TASK" 'How long should a session last?' ;;
esac
echo done > "$BULMA_TASK.txt"
git add . && git commit --quiet --message "Do $BULMA_TASK"
bulma-bus task done "$BULMA_TASK" --body 'It is in, with tests.'
"""


def play() -> tuple[Scene, ...]:
    with throwaway_stage() as stage:
        stage.put_program_on_path()
        (stage.home / "agent.sh").write_text(_AGENT, encoding="utf-8")
        (stage.home / "plan.yaml").write_text(_PLAN, encoding="utf-8")
        run = f"run --tasks --parallel 2 -- sh {shlex.quote(str(stage.home / 'agent.sh'))}"

        stage.scene("In the evening you add three tasks. A short script stands in for the agent.")
        stage.show("cat ../plan.yaml", _PLAN)
        stage.run("task import ../plan.yaml", by_person=True)

        stage.scene("run gives each task a worktree, a branch and a fresh agent. One agent has a question.")
        stage.run(run, expect=3)

        stage.scene("In the morning, the inbox shows what needs you, and what was finished.")
        stage.run("inbox")
        (item,) = json.loads(stage.output_of("inbox --json"))["items"]
        stage.run(f"answer {item['id']} 'Thirty days.'", by_person=True)

        stage.scene("The next run gives the question and your answer to a new agent.")
        stage.run(run)
        stage.run("inbox")
        stage.show("git branch", stage.git("branch"))
        return tuple(stage.scenes)
