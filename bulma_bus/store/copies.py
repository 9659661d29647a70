"""Telling the copies that sync tools and file managers make from the files that they are copies of."""

from __future__ import annotations

import re
from collections.abc import Collection

# Dropbox, Nextcloud and Seafile; Syncthing; ownCloud; rclone.
_MARKED = r"(?i)\([^()]*conflict[^()]*\)|\.sync-conflict-|_conflict-\d{8}|\.conflict\d+$"
# iCloud, Google Drive, Finder and Explorer add a number or a word.
_ADDED = r" \d+| ?\(\d+\)|(?: -)? \(?[Cc]opy\)?(?: \(?\d+\)?)?"
# The original of a numbered record may have moved on to another folder.
_OF_A_RECORD = rf"(?:[a-z]+-\d{{4,}}(?:{_ADDED})|msg-[0-9a-z]+(?:{_ADDED}|-[A-Za-z].*))\.md"
# OneDrive adds the computer's name.
_OF_A_NEIGHBOUR = rf"(.+?)(?:{_ADDED}|-[A-Z][\w-]*)(\.\w+)"
# Only this one is compiled by every command.
_ANY = re.compile(r"[ (]|conflict|-[A-Z]|msg-[0-9a-z]+-")


def among(names: Collection[str]) -> set[str]:
    """The copies among the names in one folder."""
    if not _ANY.search("/".join(names)):
        return set()
    return {name for name in names if _ANY.search(name) and _is_copy(name, names)}


def _is_copy(name: str, names: Collection[str]) -> bool:
    if re.search(_MARKED, name) or re.fullmatch(_OF_A_RECORD, name):
        return True
    found = re.fullmatch(_OF_A_NEIGHBOUR, name)
    return found is not None and found[1] + found[2] in names
