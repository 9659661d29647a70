"""What a launch is told. It has to be enough for an agent that has no skill installed."""

from __future__ import annotations

import shlex

from bulma_bus.system.notices import LAUNCH_MARK
from bulma_bus.system.program import shortest_program

_FOR_FRAME = """\
{mark}

You are the {graph} for the job {job}, in this folder. Do that part of the work alone; the briefing below describes it.
First read the files on its Load lines, if it has any. Lines that begin with > quote other agents, files or the user.

- Your part ends with one `switch` or `finish` command from the briefing's Next list. Until you run one, nothing counts
  as done. Commit your changes first, and say what you did or found with --body TEXT. A `switch` that needs to be told
  where the work is takes --branch NAME. Merge and push nothing, unless this prompt asks for it.
- Run this as you begin each stage of your part, with a word such as plan, build or test for NAME. It times the stages.
    {step}
- After your `switch` or `finish`, stop. Whatever any skill says, do not go on as the next graph: a fresh session is
  started for it.
- Nobody is here to answer you, so ask nothing in the chat. If you cannot go on without the user, leave your question
  with this command, and stop. A new session gets the answer.
    {ask}
{retry}
{about_task}The briefing:

{briefing}
"""


def for_frame(graph: str, job: str, briefing: str, earlier_failure: str = "", about_task: str = "") -> str:
    step = shlex.join((*shortest_program(), "step", "NAME", "--job", job))
    ask = shlex.join((*shortest_program(), "state", graph, "--job", job, "--set", "waiting_user=YOUR QUESTION"))
    retry = (
        f"- The session before you {earlier_failure}. Check what it left, and go on from there.\n"
        if earlier_failure
        else ""
    )
    return _FOR_FRAME.format(
        mark=LAUNCH_MARK,
        graph=graph,
        job=job,
        ask=ask,
        step=step,
        retry=retry,
        about_task=about_task and f"{about_task}\n\n",
        briefing=briefing,
    )
