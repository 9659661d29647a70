import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

from bulma_bus.hosts import transcripts as host_transcripts
from support import PROGRAM, cli, eventually, pr, put, stamp
from support.night import HONEST, Night
from support.processes import race
from support.transcripts import answered, claude, codex, counted, grok


def totals(tokens):
    return tokens.prompt, tokens.cached, tokens.output


def test_a_claude_response_counts_once_at_its_largest(bus, checkout):
    claude("one", checkout, answered("a", 1, 10, 100, 5), answered("a", 1, 10, 100, 50), answered("b", 2, 0, 0, 1))
    claude("sub/two", checkout / "src", answered("a", 1, 10, 100, 7), answered("c", 1000, 0, 0, 0, cwd="/elsewhere"))
    assert (
        cli("report --json").json["tokens"].items()
        >= {"prompt": 113, "cached": 100, "uncached": 13, "output": 51}.items()
    )
    assert bus.report(all=True).tokens.prompt == 1113 and bus.report(tokens=False).tokens is None


def test_codex_totals_are_cumulative_and_a_forks_replay_is_not_counted(bus, checkout):
    parent = [{"type": "token_count", "info": None}, counted(100, 0, 10), counted(100, 0, 10), counted(300, 90, 30)]
    codex("parent", checkout, *parent)
    codex("parent", checkout, *parent[:2], folder="archived_sessions")
    codex("fork", checkout, *parent, counted(700, 290, 35), forked_from_id="parent")
    assert totals(bus.report().tokens) == (700, 290, 35)


def test_tokens_by_host_class_node_and_date(bus, checkout, clock):
    bus.start("developer")
    with bus.node("outer"):
        clock.advance(10)
        with bus.node("inner"):
            clock.advance(10)
        clock.advance(10)
    at = [stamp(clock.now - ago) for ago in (25, 15, 5, 86400 * 3)]
    claude("one", checkout, *(answered(str(n), 10**n, 0, 0, 0, timestamp=each) for n, each in enumerate(at)))
    grok("s", "/src/Rev-PR-7", 7, 3)
    for name in ("/a/lstm-review", "/a/dev-12"):
        codex(name[3:], name, counted(20_000, 0, 0))
    tokens = bus.report(all=True).tokens
    assert {name: each.prompt for name, each in tokens.by_node.items()} == {
        "developer/outer": 101,
        "developer/inner": 10,
    }
    assert (tokens.by_class["lstm"].prompt, tokens.by_class["fd"].prompt, totals(tokens.by_host["grok"])) == (
        20_000,
        20_000,
        (7, 3, 0),
    )
    assert bus.report(since="1d").tokens.prompt == 111


def test_what_cannot_be_read_is_named_and_the_rest_counts(bus, checkout, monkeypatch):
    monkeypatch.setattr(host_transcripts, "HEAD_BYTES", 1000)
    monkeypatch.setattr(host_transcripts, "MAX_LINE_BYTES", 5000)
    big = [answered(name, 1, 0, 0, 0, text="x" * size) for name, size in (("fits", 3000), ("too long", 9000))]
    claude(
        "one",
        checkout,
        {"text": "x" * 9000},
        *big,
        '{"usage": ',
        {"message": {"id": "odd", "usage": {"input_tokens": "many"}}},
    )
    put(Path.home() / ".codex/sessions/rollout-old.jsonl.zst", "not really")
    seen = []
    tokens = bus.report(progress=lambda *both: seen.append(both)).tokens
    assert tokens.prompt == 1 and len(tokens.skipped) == 3 and seen[-1][0] <= seen[-1][1]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_shows_the_wait_and_keeps_text_as_text(bus, clock, checkout):
    hostile = '"></title><img src=x onerror=alert(1)>'
    assert "nothing to draw" in bus.report(html=checkout / "page.html").html.read_text()
    bus.switch("qa", pr_url=pr(1))
    bus.switch("qa", pr_url=pr(2))
    with bus.node(hostile):
        clock.advance(minutes=7)
    bus.finish("qa", "PASS", job="qa-pr-1")
    bus.qa.next()
    page = Page(bus.report(html=checkout / "page.html").html.read_text())
    assert not page.tags & {"script", "img", "link", "src", "href", "onerror"}
    assert hostile in page.text and "7m 00swaiting for QA" in page.text and "developer→qa QA_REQUEST" in page.text
    cli("report --html nowhere/page.html", code=2)


def night_page(bus, **options):
    """The text of the whole page, and that of each lane and each row of evidence by id."""
    html = bus.report(html=Path.home() / "page.html", **options).html.read_text()

    def parts(pattern):
        texts = (" ".join(Page(each.replace("><", "> <")).text.split()) for each in re.findall(pattern, html, re.S))
        return {each.split()[0]: each for each in texts}

    assert not Page(html).tags & {"script", "img", "link", "src", "href", "onerror"}
    return Page(html).text, parts(r"<details.*?</details>"), parts(r"<tr class.*?</tr>")


def test_a_night_is_timed_and_drawn_though_no_agent_called_step(ada, tmp_path):
    night, hostile = Night(tmp_path / "notes"), '"><img src=x onerror=alert(1)>'
    for title in (hostile, "Ask"):
        ada.task.add(title)
    script = 'case $BULMA_TASK in *2) bus task block 2 "How long?";; *) commit file$LAUNCH; hand_in;; esac'
    night.run(script, "--check '[ ! -e file1 ] || [ -e file2 ]' --land night", code=3)
    ada.task.add("Unchecked")
    night.run("deliver", code=3)

    found = cli("report --json").json
    assert {each["step"]: (each["runs"], each["failed"]) for each in found["commands"]} == {
        "launch": (4, 0),
        "check": (3, 1),
    }
    assert re.search(r"^check +3 .* 1 failed$", cli("report").out, re.M) and not found["nodes"]
    text, lanes, rows = night_page(ada)
    assert sorted(lanes) == ["start", "task-0001", "task-0002", "task-0003"] and hostile in lanes["task-0001"]
    assert re.search("launch.*check.*exited with 1.*sent back.*launch.*check.*passed.*landed", lanes["task-0001"])
    assert list(rows) == ["task-0002", "task-0003", "task-0001"]
    assert "? needs you" in rows["task-0002"] and "How long?" in rows["task-0002"]
    assert "! not tested" in rows["task-0003"] and "not landed" in rows["task-0003"]
    assert all(each in rows["task-0001"] for each in ("landed on night", "passed at", "+2 −0", "not measured"))
    assert "2 of 3done, 1 landed" in text and "tokens not measured" in text


def test_a_job_without_a_task_has_a_lane(bus, tmp_path):
    bus.start("developer", job="dev-1", branch="main", body="Add a form.")
    cli("run", *Night(tmp_path / "notes").command(f"BULMA_TASK=work{HONEST}"))
    assert {each.graph: each.runs for each in bus.report().commands} == {"developer": 2, "qa": 1}
    _, lanes, rows = night_page(bus)
    assert "launch as qa" in lanes["dev-1"] and "Add a form." in rows["dev-1"] and "qa PASS" in rows["dev-1"]


def test_the_night_is_the_latest_stretch_and_its_gaps_are_waits(ada, clock, home, checkout):
    def launch(hours_ago, seconds=600, **more):
        return {
            "step": "launch",
            "at": stamp(clock.now - hours_ago * 3600),
            "seconds": seconds,
            "exit_status": 0,
            **more,
        }

    verdict = launch(3.55, 0, step="verdict", graph="qa", text="FAIL")  # in the middle of its launch
    rounded = [launch(0.5, 0, step="sent back"), launch(0.25, 900.6)]  # which seems to begin before it was sent back
    damaged = [launch(3, float("nan")), launch(3, -5), launch(3, at="soon"), "a note"]
    stories = [[launch(20)], [launch(4, tokens=1234), verdict, launch(3.5, graph="qa"), *damaged], rounded]
    for steps in stories:
        path = f".bulma-bus/tasks/stories/{ada.task.add('Work').id}.jsonl"
        put(next(home.glob("*/.bulma-bus")).parent / path, "".join(f"{json.dumps(each)}\n" for each in steps))
    claude("launch", checkout, answered("a", 1200, 0, 0, 34))

    text, lanes, rows = night_page(ada)
    assert list(lanes) == ["task-0002", "task-0003"] and "1 other task is left out" in text
    assert re.findall(r"waiting (\S+ \S+)", lanes["task-0002"]) == ["20m 00s"] and "FAIL by qa" in lanes["task-0002"]
    assert "1,234tokens in 1 of 3 launches" in text and "not measured" in rows["task-0003"]
    assert re.search("sent back.*launch", lanes["task-0003"]) and ada.report().tokens.prompt == 1200
    assert [len(night_page(ada, since=each)[1]) for each in ("2d", "1h")] == [3, 1]
    assert [each.total_seconds for each in ada.report(since="5h", all=True).commands] == [1500.6, 600]


def test_the_live_board_redraws_in_a_terminal_of_80_columns(ada):
    def screen():
        return subprocess.run([*tmux, "capture-pane", "-p"], capture_output=True, text=True).stdout

    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    tmux = ["tmux", "-u", "-S", "./tmux", "-f", "/dev/null"]
    subprocess.run([*tmux, "new-session", "-d", "-x", "80", "-y", "24", *PROGRAM, "status", "--live"], check=True)
    try:
        eventually(lambda: "Nothing needs you" in screen() and "No job is in progress" in screen())
        ada.switch("qa", pr_url=pr(1))
        ada.task.claim(ada.task.add("[bold]Long[/] " + "x" * 200).id)
        eventually(
            lambda: all(each in screen() for each in ("held by qa-pr-1", "claimed by ada  [bold]Long[/]", "Ctrl-C"))
        )
    finally:
        subprocess.run([*tmux, "kill-server"])


def observe(bus, number, pull, **more):
    return bus.insight.add(
        str(number), "No test.", **{"source": "lstm", "pr_url": pr(pull), "axis": "tests", "reviewer": "a", **more}
    )


def test_an_observation_is_written_once_in_the_packs_form(bus, home):
    assert (
        sum(
            not each
            for each in race(6, lambda _: observe(bus, 1, 7, path="a.py", line=5, flagged=["a.py:15"]).already_done)
        )
        == 1
    )
    (row,) = map(json.loads, (home / "insights/observations.jsonl").read_text().splitlines())
    assert (
        row.items()
        >= {
            "id": "gh-1",
            "pr_ref": "acme/app#7",
            "caught_by_ours": "yes",
            "would_existing_agent_catch_it": "yes",
        }.items()
    )
    others = [{"path": "a.py", "line": 4, "flagged": ["a.py:15"]}, {}, {"source": "fd", "job": "dev-1"}]
    assert [observe(bus, n, 7, **each).observation.caught_by_ours for n, each in enumerate(others, 2)] == [
        "no",
        "unknown",
        "self",
    ]
    for wrong in ("--reviewer x[bot]", "--reviewer a --axis tets", "--reviewer a --keywords a,b,c,d,e,f,g"):
        cli(f"insight add 9 Text --source lstm --pr a/b#1 --axis tests {wrong}", code=2)


def test_the_lookback_compares_misses_per_pr(bus, clock, home):
    for number in range(10):
        observe(bus, number, number, axis="tests" if number < 8 else "perf")
    put(path := home / "insights/observations.jsonl", path.read_text() + '{"torn')
    clock.advance(days=40)
    assert bus.insight.lookback().trend == "need data"
    now = [{}] * 6 + [{"axis": "deps", "keywords": ["Lock"]}, {"axis": "perf"}, {"axis": "perf"}, {"claim_true": "no"}]
    for number, more in enumerate([*now, {"source": "fd", "job": "dev-1"}], 10):
        observe(bus, number, number, **more)
    found = bus.insight.lookback()
    assert (found.window.rate, found.earlier.rate, found.trend, found.window.own_gates, found.skipped) == (
        0.9,
        1.0,
        "flat",
        1,
        1,
    )
    assert {each.name: each.trend for each in (*found.axes, *found.keywords)} == {
        "tests": "down",
        "perf": "flat",
        "deps": "new",
        "lock": "new",
    }
