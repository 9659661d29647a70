"""The one secret filter. Every repeat in its patterns is bounded or possessive and anchored, so its time is linear."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bulma_bus.errors import Refused

APPROVAL_PREFIX = "BULMA-OK"
_APPROVAL = rf"(?i:{APPROVAL_PREFIX}(?:-[0-9A-Z]{{5}}){{3}})"

_SHAPES = {
    "private key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?=\s{0,3}(?:\n|\\n|[\w+/]{20}))"
    r"(?s:.*?-----END [A-Z ]{0,60}-----|.*)",
    # The distinctive prefixes count wherever they stand, as in `TOKEN_ghp_…` or after the `n` of an escaped newline.
    "token": r"(?:gh[pousr]|[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}+|github_pat_\w{20,}+|glpat-[\w-]{20,}+"
    r"|xox[abeprs]-\d[\w-]{8,}+|A[KS]IA[0-9A-Z]{16}(?![0-9A-Z])|AIza[\w-]{30,}+|pypi-AgE[\w-]{20,}+"
    r"|sk-(?:ant|proj)-(?=[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20,}+|eyJ[\w-]{8,500}+\.eyJ[\w-]{2,}+\.[\w-]*+"
    # The short ones also end ordinary words, such as `task-`, so after a letter what follows has to look random.
    r"|(?=(?:npm_|hf_|sk-)[A-Za-z0-9]{32})(?=.{3,35}[a-z][A-Z])(?:npm_|hf_|sk-)[A-Za-z0-9]++"
    r"|(?<![A-Za-z0-9])(?:(?:npm|hf)_[A-Za-z0-9]{20,}+|sk-(?=[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20,}+"
    r"|(?<![_-])eyJ[\w-]{8,}+\.eyJ[\w-]{2,}+\.[\w-]*+"
    r")|(?<=[Bb]earer )(?=[\w.~+/-]{0,40}\d)[\w.~+/-]{20,}+=*+|(?<=tion: Basic )[A-Za-z0-9+/]{12,}+=*+"
    r"|(?<=hooks\.slack\.com/services/)T\w{5,20}/B[\w/]{20,}+",
    "approval code": _APPROVAL,
}
_URL_PASSWORD = r"://[^\s:/@]{0,100}+:([^\s/]{1,200})@"
_PAIR = (
    r"(?i)(password|passwd|passphrase|(?<=_)pass|secret|(?:api|access|secret|private)[_-]?key|token)[\"'*`]{0,2}"
    r"([ \t]{0,3}(?:=>|=(?!=)|:(?:\*\*)?)[ \t]{0,3}|(?<=--password) )"
    r"(\"[^\"\n]{1,200}\"|'[^'\n]{1,200}'|`[^`\n]{1,200}`|[^\s\"'`,;&]{1,200}+)"
)
# Compiling the patterns takes longer than the rest of a command, so each waits for a text that has one of its clues.
_CLUES = {
    "private key": "-----begin",
    "token": "ghp_ gho_ ghu_ ghs_ ghr_ k_live_ k_test_ whsec_ github_pat_ glpat- xox akia asia aiza pypi-age sk- .eyj "
    "npm_ hf_ bearer basic hooks.slack",
    "approval code": APPROVAL_PREFIX.lower(),
    "password": "passw passp _pass secret key token",
}
_NAMES = r"(?i)[a-z_.]*[_.][a-z_.]*|[a-z0-9]+_[a-z]+|argon2i?d?|pbkdf2|sha\d+|base64|1password"
_PLACEHOLDER = r"(?i)[$<{%\[(…].*|[*x.•_-]+|none|null|nil|true|false|undefined|redacted|example|(?:your|my)[_ -].*"
_COMMON_KEYS = {"token": 12, "pass": 6}  # too common to go by alone, so the value has to be this long


def secrets_in(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each."""
    folded = text.casefold()
    for kind, shape in _SHAPES.items():
        if _has_clue(folded, kind):
            yield from ((*found.span(), kind) for found in re.finditer(shape, text))
    if "://" in text and "@" in text:
        yield from _url_passwords(text)
    if _has_clue(folded, "password") and ("=" in text or ":" in text or "--password" in folded):
        for found in re.finditer(_PAIR, text):
            if _is_secret(*found.groups()):
                yield *found.span(3), "password"


def masked(text: str) -> str:
    pieces, at = [], 0
    for start, end, kind in sorted(secrets_in(text)):
        if start >= at:
            pieces += [text[at:start], f"[masked {kind}]"]
        at = max(at, end)
    return "".join(pieces) + text[at:]


def refuse_secrets(*texts: str) -> None:
    for text in texts:
        for start, _, kind in secrets_in(text):
            line = text.count("\n", 0, start) + 1
            raise Refused(f"Line {line} holds what looks like a secret ({kind}). Say where it is kept instead.")


def refuse_approval_codes(*texts: str) -> None:
    if any(APPROVAL_PREFIX in text.upper() and re.search(_APPROVAL, text) for text in texts):
        raise Refused("This holds an approval code, which is never passed on. A person gives it to the task's holder.")


def _url_passwords(text: str) -> Iterator[tuple[int, int, str]]:
    for found in re.finditer(_URL_PASSWORD, text):
        if not re.fullmatch(_PLACEHOLDER, found[1]) and found[1].lower() != "password":
            yield *found.span(1), "URL password"


def _has_clue(folded: str, kind: str) -> bool:
    return any(clue in folded for clue in _CLUES[kind].split())


def _is_secret(key: str, separator: str, value: str) -> bool:
    """Tells `password=hunter2` from `password=password`, `password: str` and `token = lexer.next()`."""
    quoted = value[0] in "\"'`"
    value = value[1:-1] if quoted else value.rstrip(".)]}")
    if len(value) < 4 or re.fullmatch(_PLACEHOLDER, value):
        return False
    is_name = re.fullmatch(_NAMES, value) or (value.isalpha() and key[:4].lower() in value.lower())
    if not quoted and (is_name or re.match(r"[\w.]+[(\[]", value)):
        return False
    if value[0] == "-" and separator == " ":
        return False
    return _is_telling(key.lower(), separator, value, literal=quoted and not is_name)


def _is_telling(key: str, separator: str, value: str, *, literal: bool) -> bool:
    """Whether a value that is neither code nor a placeholder is evidence enough."""
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if key in _COMMON_KEYS:
        return mixed and len(value) >= _COMMON_KEYS[key]
    return (literal and " " not in value) or separator == "=" or len(value) >= (6 if mixed else 18)
