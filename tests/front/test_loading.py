"""Imports decide a command's speed. Where this fails, move the reader out of the rules, or import in the function."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import json, sys
before = set(sys.modules)
from bulma_bus.front.main import main
assert main() == 0
print(json.dumps(sorted(set(sys.modules) - before)))
"""
SLOW = "argparse asyncio dataclasses inspect shutil signal subprocess tempfile textwrap typing"
RULES = """
front.bus front.help front.hooks locks runner sessions setup waking agents.membership
handoff.finishing handoff.jobs handoff.switching handoff.transitions handoff.workers handoff.workflow_file
mail.reading overview.answering overview.inbox overview.report tasks.claims tasks.work
"""
WRITING = "core.file_locks core.journal core.machine core.pool core.waiting mail.sending"
QUIET_EVENT = json.dumps({"hook_event_name": "PostToolUse", "session_id": "one"})


def loaded_by(words):
    ran = subprocess.run([sys.executable, "-c", SCRIPT, *words], input=QUIET_EVENT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return set(json.loads(ran.stdout.splitlines()[-1]))


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("status", f"{WRITING} handoff.advice handoff.claims handoff.hops handoff.requests hosts.host knowledge"),
        ("resume", WRITING),
        ("send bob hi --as ada", "handoff hosts.host knowledge overview tasks"),
        ("hook", "agents.context core.store front.cli handoff mail tasks verbs"),
    ],
)
def test_an_everyday_command_loads_only_what_it_needs(ada, bob, line, unneeded):
    ada.start("developer", job="t-1")
    if line == "hook":
        loaded_by(["hook"])  # a session's first tool call is not quiet
    loaded = loaded_by(line.split())
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"bulma_bus"}
    assert not loaded & {*SLOW.split(), *(f"bulma_bus.{name}" for name in f"{RULES} {unneeded}".split())}
