"""The setup command `transcript HOST`, which leaves what a session of claude or codex wrote before it died.

transcript claude <<'END'
asks 'Add a login form.'
plans 'completed: Write the form' 'in_progress: Test it' 'pending: Open a pull request'
edits login.py
runs 'pytest -q' 1 '1 failed'
says 'The test still fails.'
starts 'pytest -q'
END

`runs` takes a command, and then its exit code and output if it failed. `starts` is a command that never ended.
"""

import shlex
import sys
import uuid
from pathlib import Path

from support.transcripts import ClaudeSession, CodexSession


def write(host, lines):
    session = {"claude": ClaudeSession, "codex": CodexSession}[host](str(uuid.uuid4()), Path.cwd())
    for verb, *words in filter(None, map(shlex.split, lines)):
        if verb == "plans":
            session.plans([step.split(": ", 1)[::-1] for step in words])
        elif verb == "runs" and len(words) > 1:
            session.runs(words[0], int(words[1]), *words[2:])
        else:
            getattr(session, verb)(*words)


if __name__ == "__main__":
    write(sys.argv[1], sys.stdin)
