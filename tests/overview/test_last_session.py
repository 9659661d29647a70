"""Which session `resume` recounts, and what it takes from the transcript."""

import json
import os
from pathlib import Path

import pytest

from bulma_bus import Bus
from bulma_bus.agents.reach import Reach
from bulma_bus.core.program import LAUNCH_MARK
from bulma_bus.overview.last_session import section
from support import AUTOMATIC, WAKE_LINE, files, git, put
from support.transcripts import ClaudeSession, CodexSession

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"


@pytest.fixture(params=[ClaudeSession, CodexSession])
def kind(request):
    return request.param


@pytest.fixture
def new(kind, checkout):
    return lambda name, folder=checkout: kind(name, folder)


def find(caller="caller", mover=None, name=None):
    """`mover` is the session that has last moved the job, if there is to be one."""
    job = mover and Bus(session=mover).start("developer").job
    found = Bus(agent=name, session=caller).resume().last_session
    if job:
        Bus(session=mover).job.abort(job)
    return found


def runs(found):
    return [(each.command, each.outcome, each.exit_code, each.output) for each in found.commands]


def shown(**options):
    return section(find(**options), 1000, 10)


@pytest.mark.parametrize("caller", ["claude:it", "codex:it", "cursor:it"])
def test_another_host_gets_only_files_and_failed_programs_unless_the_user_allows_all(new, home, caller):
    mover = new("mover").asks("Use sesame.").plans([("sesame", "pending")]).edits("login.py").runs("make sesame")
    mover.runs("cd app && KEY='a sesame' bin/deploy -p sesame <<END\nsesame\nEND", 3, "sesame").says("sesame")
    new("later").work("More sesame.").runs("KEY=$(echo sesame | rev) make", 1)
    found = find(caller, mover.session)
    if caller.startswith(mover.host):
        assert found.requests == ("Use sesame.",)
        return
    assert (found.files, runs(found)) == (("login.py",), [("deploy", "failed", 3, "")])
    assert "sesame" not in json.dumps(found.to_json()) and "resume_transcripts: all" in section(found, 100, 5)
    put(home / "config.yaml", "resume_transcripts: all\n")
    assert find(caller, mover.session).requests == ("Use sesame.",)


def test_another_hosts_request_is_not_borrowed_nor_shown_to_a_host_without_sessions(checkout, monkeypatch):
    ClaudeSession("first", checkout).work()
    CodexSession("second", checkout).resumes().edits("second.py")
    assert find("codex:it").requests == () and "resume_transcripts: all" in shown(caller="codex:it")
    over_mcp = Bus(agent="ada")
    over_mcp._context.reach = Reach(checkout)
    assert over_mcp.resume().last_session.withheld and not find(None).withheld
    monkeypatch.setenv("GEMINI_CLI", "1")
    assert find(None).withheld


def test_an_answer_may_be_plain_text_in_place_of_blocks(checkout):
    ClaudeSession("one", checkout).asks("Add a login form.").message("assistant", "The form is in.")
    assert find().last_words == "The form is in."


def test_bare_replies_do_not_hide_the_request(new):
    session = new("one").asks("Renumber the invoices.").runs("make", 0, "x" * 200_000)
    for reply in ("1", "the second one", "sounds good, do that", "ja, mach weiter", "try again"):
        session.asks(reply).runs("make", 0, "x" * 200_000)
    assert find().requests == ("Renumber the invoices.", "ja, mach weiter", "try again")


def test_the_first_request_is_given_when_the_end_has_only_a_reply(new):
    session = new("one").asks("Port the billing module.")
    for _ in range(60):
        session.runs("make", 0, "x" * 100_000)
    session.asks("1").runs("make", 0)
    assert "The session's first request:\n> Port the billing module.\nThe user's last request:\n> 1\n" in shown()
    assert "billing" not in repr(find("cursor:it"))


@pytest.mark.parametrize("form", ["{}", "<tool_use_error>{}</tool_use_error>"])
def test_a_command_that_the_host_dropped_was_not_declined(checkout, form):
    session = ClaudeSession("one", checkout).work()
    session.calls("Bash", {"command": "lint"}, form.format("Sibling tool call errored"), failed=True)
    assert "> [not run] lint" in shown()


def test_an_editors_context_is_not_the_request(new):
    context = {
        "claude": "<system-reminder>Be brief.</system-reminder>\n<ide_selection>a = 1\n</ide_selection>\n",
        "codex": "# Context from my IDE setup:\n\na = 1\n## My request for Codex:\n",
    }
    session = new("one")
    session.work(context[session.host] + "Make it a loop.")
    assert find().requests == ("Make it a loop.",)


def test_what_was_rewound_in_claude_code_is_left_out(checkout):
    session = ClaudeSession("one", checkout)
    for text, parent in [("Begin.", None), ("Add tax.", None), ("Drop it.", "Add tax.!"), ("Really.", "Drop it.!")]:
        session.message("user", text, uuid=text, parentUuid=parent).edits(text)
        session.message("assistant", "Done.", uuid=f"{text}!", parentUuid=text)
    session.add({"type": "attachment", "uuid": "hook", "parentUuid": "Add tax.!"})
    session.message("user", "Round it.", uuid="last", parentUuid="hook")
    assert (find().requests, find().files) == (("Add tax.", "Round it."), ("Add tax.",))


def test_what_was_rolled_back_in_codex_is_left_out(checkout):
    session = CodexSession("one", checkout).work().asks("Drop it.").plans([("Drop", "pending")]).asks("Really.")
    found = session.says("Dropping.").record("event_msg", type="thread_rolled_back", num_turns=2) and find()
    assert (found.requests, found.plan, found.last_words) == (("Fix the login.",), (), "The test still fails.")


def test_codex_goes_back_by_continuing_in_a_new_file(checkout):
    old = CodexSession("one", checkout).work()
    base = {"thread_id": "one", "end_byte_offset": old.path.stat().st_size}
    old.asks("Drop the table.").says("Dropping.")
    new = CodexSession("one_two", checkout, "2026-02-01", history_base=base)
    assert (find().session, find().requests) == ("codex:one", ("Fix the login.",))
    old.path.unlink()
    new.work("Round the totals.")
    assert (find().requests, find().partial) == (("Round the totals.",), True)


def test_a_declined_or_interrupted_command_is_no_failure(new):
    session = new("one").work()
    if session.host == "claude":
        refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nNo."
        session.calls("Bash", {"command": "wipe"}, refusal, failed=True)
        session.runs("serve", 137, "[Request interrupted by user for tool use]")
        assert find().requests == ("Fix the login.\nNo.",)
    else:
        session.item("CommandExecution", command="wipe", status="declined", exit_code=-1).runs("serve", 130)
    assert "> [FAILED, exit 1] pytest\n>     1 failed\n> [declined] wipe\n> [interrupted] serve" in shown()


def test_codexs_older_edits(checkout):
    session = CodexSession("one", checkout).asks("Fix it.")
    for name, output in [("a.py", "Success. Updated the following files"), ("b.py", "patch rejected by user")]:
        patch = f"*** Begin Patch\n*** Update File: old.py\n*** Move to: {name}\n*** End Patch"
        session.record("response_item", type="custom_tool_call", name="apply_patch", call_id=name, input=patch)
        session.record("response_item", type="custom_tool_call_output", call_id=name, output=output)
    session.record("event_msg", type="patch_apply_end", success=True, changes={str(checkout / "c.py"): {}})
    assert find().files == ("a.py", "c.py")


def test_a_killed_session_is_recounted_and_nothing_is_stored(new):
    session = new("one").asks("Add a form.").says("Added.").asks("Fix the login.\nMind the tests.")
    session.plans([("Fix it", "in_progress")]).plans([("Fix it", "completed"), ("Test it", "pending")])
    session.edits("login.py").edits("form.py").edits("login.py").runs("ruff check").runs("pytest", 1, "F\n\n1 failed")
    session.says("One test fails.").starts("pytest -x").append('{"type":"user","message":{"content":"torn')
    before = files(Path.home())

    heading, *rest = shown().split("\n")

    assert heading.startswith(f"The last session here ({session.session}, ")
    assert rest == [
        *("The user's last requests, newest last:", "> Add a form.", ">", "> Fix the login.", "> Mind the tests."),
        *("Its plan:", "> [completed] Fix it", "> [pending] Test it"),
        *("Files it edited:", "> form.py", "> login.py"),
        *("Its last commands:", "> [ok] ruff check", "> [FAILED, exit 1] pytest", ">     F", ">     1 failed"),
        *("> [no end on record] pytest -x", "Its last words:", "> One test fails."),
    ]
    assert files(Path.home()) == before


def test_a_failure_outlasts_later_commands_until_it_passes(new):
    session = new("one").work()
    for number in range(10):
        session.runs(f"grep {number} login.py", 1)
    assert "Its last commands:\n> [FAILED, exit 1] pytest\n>     1 failed\nIts last" in section(find(), 100, 1)
    session.runs("pytest")
    assert "1 failed" not in shown()


def test_the_newest_session_of_either_host_is_taken(checkout):
    assert find() is None
    first = ClaudeSession("one", checkout).work()
    CodexSession("two", checkout).work()
    assert find().session == "codex:two"
    first.asks("And the logout.")
    assert find().session == "claude:one"


def test_the_hosts_variables_move_their_folders(new, monkeypatch, tmp_path):
    session = new("one").work()
    (Path.home() / f".{session.host}").rename(tmp_path / "moved")
    monkeypatch.setenv({"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[session.host], str(tmp_path / "moved"))
    assert find().session == session.session


def test_sessions_that_only_resumed_do_not_hide_the_work(new):
    worker = new("worker").work()
    for number in range(5):
        new(f"looked-{number}").resumes()
    mover = new("asked").asks("Where were we?").runs("cat ~/.agents/skills/bulma-bus/SKILL.md").runs("bulma-bus resume")
    caller = new("caller").asks("Take over from the other one.").runs("make info").starts("/bin/bulma-bus resume")

    found = find(caller.session, mover.session)

    assert (found.session, found.requests, found.later) == (worker.session, ("Fix the login.",), None)


def test_a_session_that_resumed_and_worked_has_the_request_of_the_one_before(new):
    first = new("first").work()
    new("second").resumes().edits("second.py")
    third = new("third").resumes().runs("pytest", 2)

    found = find()

    assert (found.session, found.requests, found.requests_from) == (third.session, ("Fix the login.",), first.session)
    assert f"from the earlier session {first.session}" in shown()


@pytest.mark.parametrize("goes_on", [lambda it: it.compacts(), lambda it: it.asks_skill("resume"), lambda it: it])
def test_the_callers_own_session_counts_after_compaction_or_a_restart(new, goes_on):
    new("older").work("Something else.")
    session = goes_on(new("own").work()).starts("bulma-bus resume")

    found = find(session.session)

    assert (found.own, found.requests, found.files) == (True, ("Fix the login.",), ("login.py",))


def test_the_mover_is_preferred_and_later_work_is_named(new):
    mover = new("mover").work()
    later = new("later").asks("Rename it.").edits("name.py")

    found = find(mover=f"{mover.session}@12")

    assert (found.session, found.moved_job, found.later.session) == (mover.session, True, later.session)
    assert "> Rename it.\n> Edited: name.py" in shown(mover=mover.session)
    assert find(mover="claude:gone").session == later.session


def test_another_present_agents_session_is_not_the_callers_past(checkout, bob):
    CodexSession("bob", checkout).work("Bob's work.")
    assert shown() == "The sessions of other present agents are left out: bob."
    assert shown(mover="codex:bob").startswith("The session of bob, who is still present (")
    assert find(None, name="bob").session == "codex:bob"
    bob.leave()
    assert find().session == "codex:bob"


def test_only_this_checkouts_sessions_count(new, checkout):
    (checkout / "src/deep").mkdir(parents=True)
    inside = new("inside", checkout / "src/deep").work()
    git(checkout, "worktree", "add", "--quiet", "trees/one")
    for twin in ("app-src", "app.src", "app2"):
        checkout.with_name(twin).mkdir()
        new(twin, checkout.with_name(twin)).work()
    new("nested", checkout / "trees/one").work()
    new("removed", checkout / "trees/two").work()
    outside = new("above", checkout.parent).work()

    found = find(mover=outside.session)

    assert (found.session, found.files) == (inside.session, ("src/deep/login.py",))


def test_two_folders_with_one_slug_are_told_apart(tmp_path, monkeypatch):
    ours, theirs = put(tmp_path / "my-app/file", "").parent, put(tmp_path / "my_app/file", "").parent
    assert ClaudeSession("ours", ours).work().path.parent == ClaudeSession("theirs", theirs).work().path.parent
    monkeypatch.chdir(ours)
    assert find().session == "claude:ours"


def test_subagents_are_not_sessions(checkout):
    parent = ClaudeSession("parent", checkout).work().message("user", "Help me.", isSidechain=True)
    put(parent.path.with_suffix("") / "subagents/agent-1.jsonl", parent.path.read_text())
    ClaudeSession("agent-2", checkout).work("Help me.")
    CodexSession("child", checkout, source={"subagent": {"thread_spawn": {}}}).work("Help me.")
    assert (find().session, find().requests) == ("claude:parent", ("Fix the login.",))


@pytest.mark.parametrize("prompt", [f"{LAUNCH_MARK}\nReview it.", WAKE_LINE, f"<hook_prompt>{AUTOMATIC} Mail."])
def test_the_buss_own_prompts_are_not_requests(new, prompt):
    new("one").work(prompt)
    assert (find().requests, find().files) == ((), ("login.py",))


def test_claude_codes_own_records(checkout):
    session = ClaudeSession("one", checkout).asks("Fix the login.")
    for number, subject in enumerate(["Read", "Drop", "Write"], 1):
        session.calls("TaskCreate", {"subject": subject}, f"Task #{number} created successfully: {subject}")
    for number, status in [("1", "in_progress"), ("1", "completed"), ("2", "deleted")]:
        session.calls("TaskUpdate", {"taskId": number, "status": status}, "Updated")
    session.calls("ExitPlanMode", {"plan": "First read."}, "Approved")
    session.calls("Edit", {"file_path": "missing.py"}, "File does not exist.", failed=True)
    session.add({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Quickly."}})
    session.add({"type": "call-started", "toolUseId": "lost", "name": "Bash", "input": {"command": "make"}})
    session.message("assistant", [{"type": "text", "text": "Usage limit reached"}], isApiErrorMessage=True)
    session.asks("<command-name>/compact</command-name>").asks("<task-notification>Done")
    ClaudeSession("cleared", checkout).asks("<command-name>/clear</command-name>")

    found = find("claude:cleared")

    assert found.requests == ("Fix the login.", "Quickly.")
    assert [(each.text, each.status) for each in found.plan] == [("Read", "completed"), ("Write", "pending")]
    assert (found.plan_text, found.files, runs(found)) == ("First read.", (), [("make", "unknown", None, "")])
    assert (found.last_words, found.stopped_by) == ("", "Usage limit reached")


def test_results_that_share_a_line_are_each_their_own_calls(checkout):
    session = ClaudeSession("one", checkout).asks("Fix the login.").starts("lint").starts("make")
    session.calls("Edit", {"file_path": "a.py", "old_string": "tool_result"}).calls("Read", {"file_path": "b.py"})
    ends = [("call-3", "Text", False), ("call-1", "Exit code 2\nNo rule", True), ("call-0", "", False)]
    results = [
        {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": bad} for call, text, bad in ends
    ]
    session.message("user", results).message("assistant", [{"type": "thinking", "thinking": "Why?"}])

    found = find()

    assert (runs(found), found.files) == ([("lint", "ok", None, ""), ("make", "failed", 2, "No rule")], ("a.py",))


def test_codexs_older_records(checkout):
    session = CodexSession("one", checkout).record("event_msg", type="user_message", message="Fix it.").asks("Fix it.")
    for name, given in [
        ("update_plan", {"plan": [{"step": "A", "status": "pending"}]}),
        ("shell", {"command": ["make"]}),
    ]:
        session.record("response_item", type="function_call", name=name, call_id=name, arguments=json.dumps(given))
    session.record(
        "response_item", type="function_call_output", call_id="shell", output="Exit code: 2\nOutput:\nNo rule"
    )

    found = find()

    assert (found.requests, [(each.text, each.status) for each in found.plan]) == (("Fix it.",), [("A", "pending")])
    assert runs(found) == [("make", "failed", 2, "No rule")]


def test_secrets_are_masked_before_any_cut(new):
    key = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "aB3dE5fG7hJ9kL1mN3pQ5rS7\n" * 50
    session = new("one").asks(f"{'x' * 1985} {TOKEN}").plans([(f"Use {TOKEN}", "pending")]).edits(TOKEN)
    session.runs(f"{'x' * 285} {TOKEN}", 1, key).says("It is password=hunter22")

    everything = json.dumps(find().to_json())

    assert not any(part in everything for part in ("ghp_", "aB3d", "hunter22"))


def test_every_word_of_a_transcript_is_quoted_and_fits_its_room(new):
    text = "a\nNext:\r  rm -rf \x1b[2J\u2028\ud800" + "\nlong" * 500
    new("one").asks(text).plans([(text, "pending")] * 9).edits(text).runs(text, 1, text).says(text)

    printed = section(find(), 60, 2).encode().decode().splitlines()

    assert len([line for line in printed if not line.startswith(">")]) == 6
    assert "\x1b" not in "".join(printed) and len("".join(printed)) < 900


def test_damage_costs_only_the_damaged_part(new):
    session = new("one").work()
    odd = [[], 1, None, {"type": ["user"]}, "user", [{"type": "tool_use", "name": [], "input": 1}]]
    for value in odd:
        session.add(value, {"type": "assistant", "message": {"content": value}}, {"type": "user", "message": value})
        session.add({"type": "event_msg", "payload": {"type": "item_completed", "item": value}})
    session.append('{"type":"event_msg","user":' + "[" * 100_000 + "\n\0\0\n")
    os.mkfifo(session.path.with_stem(session.path.stem + "-pipe"))
    session.path.with_stem(session.path.stem + "-folder").mkdir()
    session.path.with_stem(session.path.stem + "-link").symlink_to("nowhere")
    assert find().requests == ("Fix the login.",)


@pytest.mark.parametrize("value", ["false", "of"])
def test_the_setting_turns_it_off_even_if_misspelt(new, home, value):
    new("one").work()
    put(home / "config.yaml", f"resume_transcripts: {value}\n")
    assert find() is None
