"""Links to pull requests, in the forms that people paste."""

from __future__ import annotations

import re

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.text import one_line

_GITHUB = "https://github.com/"
_LINK = (
    r"(?i)(?<![\w.-])(https?://)?(?:[^\s/@]+@)?(?:www\.)?([\w.-]+(?::\d+)?)/([\w.%/~-]+?)"
    r"/(pulls?|(?:-/)?merge_requests|pull-?requests?)/(\d{1,12})(?!\w)"
)


class Pull(Frozen):
    url: str
    repo: str
    number: str

    def same(self, other: Pull | None) -> bool:
        return other is not None and self._identity() == other._identity()

    def _identity(self) -> tuple[str, str, str]:
        return self.url.split("/")[2], self.repo.lower(), self.number


def find_pull(text: str) -> Pull | None:
    """The pull request that `text` links to, without credentials, tab or anchor."""
    # The written form first, because compiling the pattern is slow and most commands need no more.
    repo, _, number = text.removeprefix(_GITHUB).rpartition("/pull/")
    plain = (
        text.startswith(_GITHUB)
        and text.isascii()
        and all(part.isalnum() for part in repo.replace("-", "/").split("/"))
    )
    if plain and repo.count("/") == 1 and number.isdecimal() and number[0] != "0" and len(number) <= 12:
        return Pull(text, repo, number)
    found = re.search(_LINK, text[:1000]) if "/" in text else None
    if not found:
        return None
    scheme, host, repo, kind, number = found.groups()
    number = str(int(number))
    return Pull(f"{(scheme or 'https://').lower()}{host.lower()}/{repo}/{kind.lower()}/{number}", repo, number)


def check_pull(text: str) -> Pull:
    if pull := find_pull(text):
        return pull
    raise BadInput(
        f"'{one_line(text, 80)}' is not a link to a pull request. "
        "Give the whole link, such as https://github.com/owner/repo/pull/7."
    )
