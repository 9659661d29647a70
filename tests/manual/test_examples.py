"""Every ```console block of the manual is run, and must print what the page shows.

    pytest -n0 tests/manual -k docs/mail                    checks one page
    UPDATE_MANUAL=1 pytest -n0 tests/manual -k docs/mail    rewrites its outputs with the real ones, if any differs

A page gets one bash, in a new git repository `~/app` with one commit. Its scratch home is shown as /home/you,
and a command names it as `~`.

In a block
  `$ command`           is run. It may go on over lines that end in a backslash, or with a here-document.
  `$ command  # exit 3` must exit with that code. Every other command must exit with 0.
  `...`                 alone on a line stands for any lines that are left out. An update keeps it.
  Other lines are the output, with stderr. Times, durations, commits, claims, ids and spacing may differ.
  A claim, a message or an inbox item in a command (c1a2b3c4d, msg-my36hise, q-3r5apt7) stands for the real one that was
  printed where the page shows it. If the page does not show it, it stands for the last one printed.

In comments, which a reader does not see
  `<!-- setup` ... `-->`  is shell that runs at that place, and must succeed. Its output is dropped.
  `<!-- person -->`       before a block runs its commands as a person, whose input is a terminal.
  `<!-- file PATH -->`    before a block of any other language writes that block to PATH.

The shell has
  `$SOURCE`               this repository, as in `cp -r "$SOURCE/examples/workflow" .bulma`.
  `as_person COMMAND`     for a person's command in a setup.
  `transcript HOST`       which leaves the transcript of a session in this folder. See transcript.py.
  `export CODEX_THREAD_ID=ada` in a setup makes the later commands those of an agent's session.

A command costs a tenth of a second, so keep a page to about twenty. A ```sh block is only parsed, in test_manual.py.
"""

import os

import pytest

from manual import outputs, pages
from manual.shell import Shell
from support import ROOT

PAGES = [page for page in pages.ALL if "```console" in page.read_text()]


@pytest.fixture
def shell(checkout, tmp_path):
    with Shell(checkout, tmp_path) as shell:
        yield shell


def run_patiently(shell, command, person):
    """`resume` gives git one second, which a busy machine can miss. It only reads, so it can be asked again."""
    for _ in range(5):
        code, printed = shell.run(command, person=person)
        if "git gave no answer in a second" not in printed:
            break
    return code, printed


def with_real_outputs(text, shell):
    """Run the page. Returns it as it is if every output agrees, and otherwise with the real outputs."""
    names, pieces, agrees = outputs.Names(), [], True
    for part in pages.parse(text):
        if isinstance(part, str):
            pieces.append(part)
        elif isinstance(part, pages.Setup):
            code, printed = shell.set_up(part.script)
            assert code == 0, f"This setup failed:\n{part.script}\n{printed}"
            names.learn("", printed)
        else:
            command = names.made_real(part.command)
            code, printed = run_patiently(shell, command, part.person)
            assert code == part.code, f"$ {command}\n{printed}\nIt exited with {code}, not {part.code}."
            real = outputs.abridged(printed, like=part.output)
            names.learn("", printed)
            names.learn(part.output, real)
            if not outputs.agree(part.output, real):
                agrees = False
                print(outputs.difference(command, part.output, real))
            pieces.append(f"$ {command}\n{real}")
    return text if agrees else "".join(pieces)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_real_output(page, shell):
    text = page.read_text()
    real = with_real_outputs(text, shell)
    if real == text:
        return
    if not os.environ.get("UPDATE_MANUAL"):
        pytest.fail("The page's output is not the real one. UPDATE_MANUAL=1 rewrites it.", pytrace=False)
    page.write_text(real)


def test_an_update_corrects_the_output_and_keeps_what_was_left_out(shell):
    page = "Text.\n\n```console\n$ seq 5\n{}\n...\n5\n$ cat <<'END'; false  # exit 1\nword\nEND\n{}```\n"
    assert with_real_outputs(page.format("one", ""), shell) == page.format("1", "word\n")


def test_a_shown_claim_stands_for_the_real_one(shell):
    page = "```console\n$ printf 'c1234567%s\\n' a b\nc0000000a\nc0000000b\n$ echo c0000000a | cut -c2-5\n1234\n```\n"
    assert with_real_outputs(page, shell) == page
