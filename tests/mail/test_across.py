"""Mail between repositories. The tests run in `app`, and `shop` has an agent of the same name, ann."""

import fcntl
import os
import shlex
import shutil
import threading
from contextlib import contextmanager

import pytest

from bulma_bus import BadInput, Bus, Refused, TimedOut
from support import as_person, cli, edit, eventually, files, git, put, taken
from support.interference import calls_of, kill_at


@pytest.fixture
def repo(template, tmp_path):
    return lambda name: shutil.copytree(template, tmp_path / name)


@pytest.fixture
def shop(repo):
    return repo("shop")


@pytest.fixture
def ann(agent):
    return agent("ann")


@pytest.fixture
def far(agent, shop):
    return agent("ann", shop)


def only(bus):
    with bus.read() as inbox:
        (message,) = inbox.messages
    return message


def test_a_question_and_its_answer(ann, far, checkout, shop, warned):
    asked = ann.send("ann@shop", "Which port?", kind="question", refs=["api.py"])
    assert asked.to == ("ann@shop",) and taken(ann) == []
    got = only(far)
    assert (got.id, got.thread, got.sender, got.to, got.trust) == (asked.id, asked.id, "ann@app", ("ann",), "bound")
    assert got.repository == got.folder == str(checkout) and far.whoami().open == 1
    with pytest.raises(TimedOut, match="Do not send it again"):
        ann.wait(reply_to=asked.id, timeout=0)

    answered = far.send(got.sender, "8080", kind="result", reply_to=got.id)
    assert far.whoami().open == 0 and answered.thread == asked.id
    with ann.reply(asked.id, timeout=0) as reply:
        assert (reply.id, reply.sender, reply.body, reply.repository) == (answered.id, "ann@shop", "8080", str(shop))
    for bus, told in (
        (ann, [("ann", "ann@shop"), ("ann@shop", "ann")]),
        (far, [("ann@app", "ann"), ("ann", "ann@app")]),
    ):
        events = bus.transcript(thread=asked.id).events
        assert [(each.sender, *each.to) for each in events] == told and all(each.done for each in events)
        assert bus.doctor().problems == ()
    assert warned == []


def test_wait_returns_the_reply_from_the_other_repository(ann, far):
    def answer():
        far.wait(timeout=30)
        question = only(far)
        far.send(question.sender, "Yes.", reply_to=question.id)

    (thread := threading.Thread(target=answer)).start()
    assert ann.send("ann@shop", "Ready?", wait=30).reply.body == "Yes."
    thread.join()


def test_the_sender_sees_how_far_its_message_has_got_and_cannot_ack_it(ann, far):
    asked = ann.send("ann@shop", "Deploy.", kind="task")
    ann.send("ann@shop", "Soon, please.", reply_to=asked.id)  # which is no reply to wait for
    assert ann.transcript().events[0].states == {"ann@shop": "unread"}
    with pytest.raises(Refused, match="only its reader"):
        ann.ack(asked.id)
    assert not far.ack(asked.id).already_done and far.ack(asked.id).already_done
    with pytest.raises(TimedOut, match="acked with no reply"):
        ann.wait(reply_to=asked.id, timeout=0)


def test_every_way_to_name_a_repository(ann, far, shop, tmp_path):
    git(shop, "worktree", "add", "--quiet", "-b", "fix", str(tmp_path / "shop-fix"))
    (shop / "src").mkdir()
    (tmp_path / "home" / "link").symlink_to(shop)
    names = ["shop", "SHOP", "shop-fix", shop, f"{shop}/", shop / "src", tmp_path / "shop-fix", "../shop", "~/link"]
    assert {ann.send(f"Ann@{name}", "Hello.").to for name in names} == {("ann@shop",)}
    assert len(taken(far)) == len(names)


def test_a_bare_repository_is_named_without_its_ending(ann, agent, shop, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", str(shop), "till.git")
    git(tmp_path / "till.git", "worktree", "add", "--quiet", str(tmp_path / "trunk"), "main")
    tom = agent("tom", tmp_path / "trunk")
    assert ann.send("tom@till", "One.").to == ann.send("tom@trunk", "Two.").to == ("tom@till",)
    assert taken(tom) == ["One.", "Two."]


def test_its_own_repository_is_no_other(ann, bob, worktree, agent, repo):
    agent("bob", repo("old/app"))
    sent = ann.send("bob@app", "Hello.", key="k")
    assert sent.to == ("bob",)
    assert {ann.send(each, "Hello.", key="k").id for each in ("bob", "bob@side", "bob@.")} == {sent.id}
    assert only(bob).sender == "ann"


def test_types_and_everyone_leave_out_nobody_there(ann, far, agent, shop):
    agent("tom", shop, type="qa", nickname="t")
    assert ann.send("*@shop", "All.").to == ("ann@shop", "tom@shop")
    assert ann.send("qa@shop", "Type.").to == ann.send("t@shop", "Nickname.").to == ("tom@shop",)


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("ann@shpo", "Did you mean shop"),
        ("anne@shop", "In .*shop: 'anne' is no agent's name.*Did you mean ann"),
        ("ann@", "is no address"),
        ("@@shop", "is no address"),
        ("bus@shop", "no agent's name"),
        ("../x@shop", "no agent's name"),
        ("ann@/", "No repository"),
        ("ann@~\0", "No repository"),
        ("ann@%00", "No repository"),
        ("ann@/" + "x" * 5000, "no longer there|No repository"),
    ],
    ids=lambda each: repr(each[:12]),
)
def test_a_wrong_address_changes_nothing(ann, far, home, target, said):
    before = files(home)
    with pytest.raises(BadInput, match=said):
        ann.send(target, "Hello.", key="k")
    assert files(home) == before


def test_two_folders_of_one_name_go_by_their_paths(ann, far, agent, repo, shop):
    first = far.send("ann@app", "From the first.", kind="question")
    assert only(ann).sender == "ann@shop"
    twin = agent("ann", other := repo("old/shop"))
    with pytest.raises(BadInput, match=f"may mean {other}, {shop}"):
        ann.send("ann@shop", "Which?")
    twin.send("ann@app", "From the second.")
    assert only(ann).sender == f"ann@{other}"

    ann.send(f"ann@{other}", "Not the asker.", kind="result", reply_to=first.id)
    assert ann.whoami().open == 1
    ann.send("ann@shop", "The asker.", kind="result", reply_to=first.id)
    assert (ann.whoami().open, taken(far), taken(twin)) == (0, ["The asker."], ["Not the asker."])
    assert [each.address for each in ann.agents(all=True)] == ["ann@app", f"ann@{other}", f"ann@{shop}"]


@pytest.mark.parametrize(
    "folder", ["My Shop", "a,b;$(c) `d` 'e'", "50%20", "x@y", "läden", "a\x1b[2J\nb", "\udcff", "-"]
)
def test_the_printed_reply_works_for_any_folder(ann, agent, repo, folder):
    odd = agent("ann", path := repo(folder))
    odd.send("ann@app", "Well?", kind="question")
    printed = cli("read --as ann").out.partition("Answer with ")[2].partition(" and your text")[0]
    assert printed.split() == shlex.split(printed) and all(char.isalnum() or char in "@%-. " for char in printed)
    cli(printed, "Fine.", "--as", "ann")
    (listed,) = (each for each in ann.agents(all=True) if each.repository == str(path))
    ann.send(listed.address, "Listed.")
    ann.send(f"ann@{folder}", "By name.")
    ann.send(f"ann@{path}", "By path.")
    assert taken(odd) == ["Fine.", "Listed.", "By name.", "By path."] and ann.whoami().open == 0


def test_a_reply_follows_a_repository_that_has_moved(ann, far, shop, repo, agent, tmp_path):
    asked = far.send("ann@app", "Well?", kind="question")
    shop.rename(tmp_path / "store")
    for options in ({}, {"reply_to": asked.id}):
        with pytest.raises(BadInput, match=r"no longer there.*relink"):
            ann.send("ann@shop", "Fine.", **options)
    assert [each.address for each in ann.agents(all=True)] == ["ann@app"]
    cli("relink -C", tmp_path / "store", shop)
    (tmp_path / "store").rename(tmp_path / "market")
    cli("relink -C", tmp_path / "market", tmp_path / "store")
    newcomer = agent("ann", repo("shop"))

    assert ann.send("ann@shop", "Fine.", kind="result", reply_to=asked.id).to == ("ann@market",)
    assert Bus(tmp_path / "market", agent="ann").wait(reply_to=asked.id, timeout=0).reply.body == "Fine."
    assert taken(newcomer) == [] and ann.whoami().to_answer == ()


def test_a_reply_to_the_bare_name_does_not_pass_for_the_answer(ann, bob, far, agent, shop, warned):
    asked = far.send("bob@app", "Well?", kind="question")
    bob.send("ann", "Fine.", kind="result", reply_to=asked.id)
    assert "send to ann@shop" in warned[0] and len(bob.whoami().to_answer) == 1
    asked = agent("tom", shop).send("bob@app", "Well?")
    with pytest.raises(BadInput, match="send to tom@shop"):
        bob.send("tom", "Fine.", reply_to=asked.id)


def test_each_sender_has_its_own_keys(ann, bob, far, agent, repo):
    agent("bob", repo("till"))
    ids = {ann.send("bob", "Hi.", key="k").id, far.send("bob@app", "Hi.", key="k").id}
    again = far.send("bob@../app", "Hi.", key="k")
    assert again.already_done and again.id in ids and again.to == ("bob@app",) and len(taken(bob)) == len(ids) == 2
    for target, body in (("bob@app", "Other."), ("bob@till", "Hi."), ("ann", "Hi.")):
        with pytest.raises(Refused, match="with other content"):
            far.send(target, body, key="k")


def test_ids_and_threads_of_the_same_instant_stay_apart(ann, bob, far, agent, shop):
    tom = agent("tom", shop)
    here, there = ann.send("bob", "Here."), far.send("tom", "There.")
    assert here.id == there.id
    out, back = ann.send("ann@shop", "Out."), far.send("ann@app", "Back.")
    assert out.id != back.id
    passed = bob.send("tom@shop", "See this.", reply_to=here.id)
    assert tom.send("bob@app", "Seen.", reply_to=passed.id).thread != there.id
    assert [each.body for each in tom.transcript(thread=there.id).events] == ["There."]
    assert [each.body for each in bob.transcript(thread=here.id).events] == ["Here.", "See this.", "Seen."]
    assert [each.body for each in bob.transcript(agent="ann@shop").events] == ["Out.", "Back."]


def test_mail_is_read_and_announced_in_the_order_of_arrival(ann, bob, far):
    newest = []
    for sender, target in ((bob, "ann"), (far, "ann@app"), (bob, "ann")):
        sender.send(target, str(len(newest)))
        newest.append(ann.wait(timeout=0).newest)
    assert ann.wait(timeout=0).senders == ("bob", "ann@shop") and taken(ann) == ["0", "1", "2"]
    assert newest == sorted(newest, key=lambda each: (len(each), each))  # as the hooks of every version compare them


@pytest.mark.parametrize("strict", ["ann", "far"])
def test_the_thread_limit_counts_both_directions(ann, far, bob, strict):
    put({"ann": ann, "far": far}[strict].path / "config.yaml", "thread_limit: 5\n")
    last = bob.send("ann", "1")
    for sender, target in ((ann, "ann@shop"), (far, "ann@app"), (far, "ann@app"), (ann, "ann@shop")):
        last = sender.send(target, "More.", reply_to=last.id)
    for sender, target in ((ann, "ann@shop"), (far, "ann@app")):
        with pytest.raises(Refused, match="limit of 5"):
            sender.send(target, "One too many.", reply_to=last.id)


def test_a_task_is_the_senders(ann, far):
    task = ann.task.add("Ours.", budget={"turns": 1})
    far.task.add("Theirs.")
    sent = ann.send("ann@shop", "About ours.", task=task.id)
    got = only(far)
    assert sent.thread == task.id and got.task is None and got.thread != task.id
    far.send("ann@app", "Noted.", reply_to=got.id)
    assert only(ann).thread == task.id
    with pytest.raises(Refused, match="exhausted"):
        ann.send("ann@shop", "Again.", task=task.id)
    assert taken(far) == []


def test_progress_can_be_mailed_there(ann, far):
    with pytest.raises(BadInput):
        ann.progress("update", "Lost.", to="ann@nowhere")
    assert ann.agents()[0].progress is None
    for _ in range(2):
        ann.progress("update", "Halfway.", to="ann@shop", key="k")
    assert taken(far) == ["update: Halfway."] and ann.agents()[0].progress.text == "Halfway."


def test_only_a_terminal_speaks_as_the_person(ann, far, shop):
    put(ann.path / "config.yaml", "require_bound: true\n")
    with pytest.raises(Refused, match="require_bound"):
        far.send("ann@app", "Unconfirmed.")
    assert "reserved" in cli("send ann@app Forged. --as user -C", shop, code=3).err
    as_person("send ann@app 'Go on.' -C", shop)
    as_person("confirm ann -C", shop)
    far.send("ann@app", "Confirmed.")
    with ann.read(peek=True) as inbox:
        assert [(each.sender, each.trust) for each in inbox.messages] == [
            ("user@shop", "person"),
            ("ann@shop", "bound"),
        ]


def test_mail_from_another_repository_cannot_pass_for_local_mail(ann, far, warned):
    far.send("ann@app", "Hello.")
    (path,) = (ann.path / "mail/ann/unread").iterdir()
    edit(path, 'from: "ann@shop"', 'from: "user"')
    assert taken(ann) == [] and "no sender like ann@shop" in warned[0]


def test_an_unreadable_bus_hides_no_other(ann, far, warned):
    edit(far.path / "BUS.md", 'format: "3"', 'format: "99"')
    assert "ann@app" in (ran := cli("agents --all")).out and "are left out" in ran.err
    with pytest.raises(Refused, match="format 99"):
        ann.send("ann@shop", "Hello.")


@contextmanager
def locked(bus):
    with open(bus.path / ".store/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_no_lock_is_held_while_another_is_awaited(ann, far):
    sending = threading.Thread(target=ann.send, args=("ann@shop", "Hello."))
    with locked(ann):
        sending.start()
        eventually(lambda: far.whoami().unread)
        far.send("ann", "This bus is free.")
    sending.join()
    assert [each.body for each in ann.transcript().events] == ["Hello."]


def test_a_failure_of_the_second_commit_is_only_a_warning(ann, far, warned):
    asked = far.send("ann@app", "Well?", kind="question")
    ann._context.store.lock_seconds = 0.01
    with locked(ann):
        sent = ann.send("ann@shop", "Fine.", kind="result", reply_to=asked.id)
    assert "was delivered" in warned[0] and ann.whoami().to_answer
    assert ann.send("ann@shop", "Fine.", kind="result", reply_to=asked.id).id == sent.id
    assert ann.whoami().to_answer == () and taken(far) == ["Fine."]


@pytest.mark.parametrize("key", ["k", None])
def test_a_repeat_completes_a_reply_that_was_killed_at_any_point(ann, far, home, tmp_path, key):
    asked = far.send("ann@app", "Well?", kind="question")
    start = shutil.copytree(home, tmp_path / "start")

    def reply():
        return ann.send("ann@shop", "Fine.", kind="result", reply_to=asked.id, key=key)

    calls, seen = calls_of(reply), set()
    for step in (at + after for at, call in enumerate(calls) if call == "replace" for after in (0, 1)):
        shutil.rmtree(home)
        shutil.copytree(start, home)
        kill_at(step, reply)
        seen.add(state := (far.whoami().unread, len(ann.whoami().to_answer)))
        if key or state != (1, 0):  # without a key, the repeat of a finished send is a new message
            reply()
        assert taken(far) == ["Fine."] and ann.whoami().to_answer == ()
        assert [each.body for each in ann.transcript().events] == ["Well?", "Fine."]
    assert seen == {(0, 1), (1, 1), (1, 0)}


def test_prune_forgets_both_ends(ann, far, clock, home):
    asked = ann.send("ann@shop", "Well?", kind="question", key="k")
    far.send("ann@app", "Fine.", kind="result", reply_to=asked.id)
    clock.advance(days=3)
    assert ann.prune(older_than=1).removed == {}
    taken(ann)
    for bus in (ann, far):
        bus.prune(older_than=1)
    assert [name for name in files(home) if {"mail", "keys", "threads"} & set(name.split(os.sep))] == []


def test_a_person_may_write_to_a_full_thread(ann, far, shop):
    put(ann.path / "config.yaml", "thread_limit: 1\n")
    asked = ann.send("user@shop", "Well?")
    as_person("send ann@app There. --reply-to", asked.id, "-C", shop)
    as_person("send ann Here. --reply-to", asked.id)
    assert taken(ann) == ["There.", "Here."]
