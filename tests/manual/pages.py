"""Taking a page apart into its prose, its hidden setups and its examples."""

import re
from typing import NamedTuple

from support import ROOT

ALL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md"), *ROOT.glob("skills/**/*.md")])

_PART = re.compile(
    r"""
      ^<!--\ setup\s(?P<setup>.*?)-->
    | ^<!--\ file\ (?P<path>\S+)\ -->\s+```\w*\n(?P<content>.*?)^```$
    | ^(?P<person><!--\ person\ -->\s+)?```console\n(?P<block>.*?)^```$
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


class Setup(NamedTuple):
    script: str


class Example(NamedTuple):
    command: str
    output: str
    code: int
    person: bool


def parse(text):
    """Yields each Setup and Example in order, and between them the rest of the page as strings."""
    done = 0
    for part in _PART.finditer(text):
        if part["block"] is not None:
            yield text[done : part.start("block")]
            yield from _examples(part["block"].splitlines(keepends=True), person=bool(part["person"]))
            done = part.end("block")
        elif part["path"]:
            path = part["path"]
            yield Setup(f"mkdir -p $(dirname {path})\ncat > {path} <<'END OF FILE'\n{part['content']}END OF FILE")
        else:
            yield Setup(part["setup"])
    yield text[done:]


def _examples(lines, person):
    while lines:
        command = _take_command(lines)
        output = ""
        while lines and not lines[0].startswith("$ "):
            output += lines.pop(0)
        code = re.search(r"  # exit (\d+)", command)
        yield Example(command, output, int(code[1]) if code else 0, person)


def _take_command(lines):
    command = lines.pop(0)
    assert command.startswith("$ "), f"A console block must begin with a command, not with: {command}"
    while command.endswith("\\\n"):
        command += lines.pop(0)
    if document := re.search(r"(?<!<)<<\s*['\"]?(\w+)", command):
        while not command.endswith(f"\n{document[1]}\n"):
            command += lines.pop(0)
    return command[2:-1]
