"""The one secret filter. Every repeat in its patterns is bounded or possessive and anchored, so its time is linear.

It knows a secret by its value, by its shape, or by the name or program that it is given to. The rules are our own,
because loading those of detect-secrets takes longer than all the rest of `resume`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bulma_bus.core.errors import Refused

APPROVAL_PREFIX = "BULMA-OK"
_APPROVAL = rf"(?i:{APPROVAL_PREFIX}(?:-[0-9A-Z]{{5}}){{3}})"

_SHAPES = {
    "private key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?=\s{0,3}(?:\n|\\n|[\w+/]{20}))"
    r"(?:[^-]|-(?!----)){0,10000}+(?:-----END [A-Z ]{0,60}-----)?",
    # The distinctive prefixes count wherever they stand, as in `TOKEN_ghp_…` or after the `n` of an escaped newline.
    "token": r"(?:gh[pousr]|[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}+|github_pat_\w{20,}+|glpat-[\w-]{20,}+"
    r"|xox[abeprs]-\d[\w-]{8,}+|A[KS]IA[0-9A-Z]{16}(?![0-9A-Z])|AIza[\w-]{30,}+|pypi-AgE[\w-]{20,}+"
    r"|sk-(?:ant|proj)-(?=[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20,}+|eyJ[\w-]{8,500}+\.eyJ[\w-]{2,}+\.[\w-]*+"
    r"|hv[sbr]\.(?=[\w-]{0,60}\d)[\w-]{24,}+"
    # The short ones also end ordinary words, such as `task-`, so after a letter what follows has to look random.
    r"|(?=(?:npm_|hf_|sk-)[A-Za-z0-9]{32})(?=.{3,35}[a-z][A-Z])(?:npm_|hf_|sk-)[A-Za-z0-9]++"
    r"|(?<![A-Za-z0-9])(?:(?:npm|hf)_[A-Za-z0-9]{20,}+|sk-(?=[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20,}+"
    r"|(?<![_-])eyJ[\w-]{8,}+\.eyJ[\w-]{2,}+\.[\w-]*+"
    r")|(?<=[Bb]earer )(?=[\w.~+/-]{0,40}\d)[\w.~+/-]{20,}+=*+|(?<=tion: Basic )[A-Za-z0-9+/]{12,}+=*+"
    r"|(?<=://)(?=[\w-]{0,60}\d)[\w-]{20,200}+(?=(?::|:x-oauth-basic)?@)"
    r"|(?<=hooks\.slack\.com/services/)T\w{5,20}/B[\w/]{20,}+",
    "approval code": _APPROVAL,
}
_URL_PASSWORD = r"://[^\s:/@]{0,100}+:([^\s/]{1,200})@"
_QUOTED = r"""\\"[^"\n]{1,4000}+"|"[^"\n]{1,4000}+"|'[^'\n]{1,4000}+'|`[^`\n]{1,4000}+`"""
_BARE = r"""(?:[^\s"'`,;&\\]|\\(?![n"\s])|[,;&](?![\w-]{1,40}=|[\s&"']|$))"""  # up to where the next pair begins
_VALUE = rf"({_QUOTED}|{_BARE}{{1,200}}+)"
_PAIR = (
    r"(?i)(password|passwd|passphrase|(?<=[_-])pass|(?<=[_;])pwd|secret(?:_key_base)?|token"
    r"|(?:(?:api|access|secret|private)[_ -]?)?key)\\?[\"'*`]{0,2}"
    rf"([ \t]{{0,3}}(?:=>|=(?!=)|:(?!:)(?:\*\*)?)[ \t]{{0,3}}| is:? | ){_VALUE}"
)
_LATER = r"(?: [^\n|;&]{0,300}?)? "  # in the same command
_USER = r"[\"']?[\w.@$\\/-]{0,100}+"
_FLAG = r"(?<![\w-])--(?!no-|ask-)[a-z-]{0,30}(?:password|passwd|passphrase|token|api-key|client-secret)"
_PIPED = r"\b(?:echo|printf) (?:-n |['\"]%s['\"] )?(?=[^\n|]{1,300}+\|"
# What stands before a secret in a command, by the words that are its clues: see `_has_clue`.
_ARGUMENTS = {
    "-password -passwd -passphrase -token -api-key -secret": rf"{_FLAG}[ =]"
    r"(?!(?:[a-z-]{1,30}+|[A-Z_]{1,30}+)[.,:;)\]`]{0,2}(?!\S))",  # as against prose, or `--token TOKEN` in help
    "curl -u": rf"(?:\bcurl{_LATER}|^[ \t]{{1,20}})(?:-[a-zA-Z]{{0,5}}u|--user|--proxy-user)[ =]?{_USER}:",
    "curl + -b --cookie": rf"\bcurl{_LATER}(?:-b|--cookie) [\"']?[\w.-]{{1,100}}+=",
    "http + -a": rf"\bhttps?{_LATER}(?:-a|--auth)[ =]{_USER}:",
    "mysql mariadb": rf"\b(?:mysql|mariadb)[a-z-]{{0,10}}{_LATER}-p|\bmysqladmin{_LATER}password ",
    "login mongo twine + -p": r"\b(?:(?:docker|podman|registry|az|oc|cf) login|mongo(?:sh|dump|restore)?|twine upload)"
    rf"{_LATER}-p[ =]?",
    "sshpass": r"\bsshpass -p ?",
    "redis-cli": rf"\bredis-cli{_LATER}-a ",
    "sqlcmd zip + -p": rf"\b(?:sqlcmd|zip|unzip){_LATER}-P ?",
    "openssl": rf"\bopenssl{_LATER}pass:",
    "identified": r"(?i:identified by )(?=['\"])",
    "storepass keypass": r" -(?:src|dest)?(?:store|key)pass ",
    "ldap": rf"\bldap[a-z]{{3,10}}{_LATER}-w ",
    "htpasswd": r"\bhtpasswd (?=-[a-zA-Z -]{0,9}b)(?:-\w{1,9} ){1,4}+(?:\S{1,200}+ ){2}",
    "smbclient": rf"\bsmbclient{_LATER}(?:-U ?|--user=){_USER}%",
    "secret + -b": rf"\bgh secret set{_LATER}(?:--body|-b)[ =]",
    "_authtoken": r":_authToken[ =]",
    "generic + --from-literal": r"--from-literal[ =][\"']?[\w.-]{1,100}+=",
    "--password-stdin sudo": rf"{_PIPED}(?: ?sudo -k?S|{_LATER}--password-stdin))",
}
# Compiling the patterns takes longer than the rest of a command, so each waits for a text that has one of its clues.
_CLUES = {
    "private key": "-----begin",
    "token": "ghp_ gho_ ghu_ ghs_ ghr_ k_live_ k_test_ whsec_ github_pat_ glpat- xox akia asia aiza pypi-age sk- .eyj "
    "npm_ hf_ bearer basic hooks.slack hvs. hvb. hvr. @",
    "approval code": APPROVAL_PREFIX.lower(),
    "pair": "pass pwd secret key token",
}
_NAMES = r"(?i)[a-z_.]*[_.][a-z_.]*|[a-z0-9]+_[a-z]+|test_.*|argon2i?d?|pbkdf2|sha\d+|base64|1password"
_PLACEHOLDER = r"(?i)[$<{%\[(…].*|[*x.•_-]+|none|null|nil|true|false|undefined|redacted|example|(?:your|my)[_ -].*"
_REFERENCE = r"[a-z][\w+]*://.*|arn:.*|(?:~|\.\.?)/.*"
_PATH = r"/.*|[\w./-]+/[\w.-]+\.[a-z]{1,5}(?::.*)?"
_COMMON_KEYS = {"token": 12, "pass": 6}  # too common to go by alone, so the value has to be this long

_SECRET_ENDINGS = (
    *("PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "TOKEN", "KEY", "KEY_BASE", "CREDENTIALS"),
    *("_PASS", "_PW", "_PWD", "_PAT", "_AUTH", "_SK"),
)
_ENV_FILES = (".env*", "*.env", "*/.env", "*/.env.local", "apps/*/.env*", "packages/*/.env*")
_ENV_LINE = r"""(?m)^[ \t]*+(?:export +)?([\w.]++)[ \t]*+=[ \t]*+(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)'|(.*))"""
_ENV_BYTES = 1 << 20
_REACH = 1 << 14  # characters; more than a secret and the words that give it away

_known: frozenset[str] = frozenset()


def learn_secrets(checkouts: Iterable[object]) -> None:
    """Take in the secret values of the environment and of these folders' `.env` files, for as long as we run."""
    global _known
    values: list[str] = []
    for name, value in (*os.environ.items(), *(pair for each in checkouts for pair in _env_files(str(each)))):
        values += [value[start:end] for start, end, _ in _url_passwords(value)]
        name = name.upper()
        if name.endswith("DSN"):
            values += re.findall(r"^https?://(\w+)[:@](?=[^/]*@|(?<=@))", value)
        is_secret = name.rstrip("0123456789").removesuffix("_").endswith(_SECRET_ENDINGS)
        if is_secret and "PUBLI" not in name and "GIT_CONFIG_KEY" not in name:
            values += [line.strip() for line in value.splitlines() if not line.startswith("-----")]
    # A short word or number, such as the password `postgres`, also stands in ordinary text.
    telling = [each for each in values if not re.fullmatch(r".{0,5}|[a-z_-]{0,11}|\d{0,7}", each) and _is_literal(each)]
    _known |= {*telling, *(each.replace("\\", "\\\\").replace('"', '\\"') for each in telling)}  # as JSON has it


def secrets_in(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each."""
    yield from _certain_secrets(text, _SHAPES)
    yield from _url_passwords(text)
    folded = text.casefold()
    if _has_clue(folded, _CLUES["pair"]):
        yield from _named_values(text)
    for clues, before in _ARGUMENTS.items():
        if _has_clue(folded, clues):
            found = re.finditer(f"(?m)(?:{before}){_VALUE}", text)
            yield from ((*each.span(1), "password") for each in found if _is_secret_argument(each[0], each[1]))


def masked(text: str) -> str:
    return _masked_part(text, sorted(secrets_in(text)), 0, len(text))


def masked_for_certain(text: str) -> str:
    """Only known values and the shapes of keys and tokens, for a text that may be code and must stay whole."""
    return _masked_part(text, sorted(_certain_secrets(text, ("private key", "token"))), 0, len(text))


def masked_stream(pieces: Iterable[str]) -> Iterator[str]:
    """Mask a text that comes in pieces. A line is held back until it ends, and of a huge line only the last part."""
    text, given = "", 0  # what lies before `given` is kept only to recognise what follows
    for piece in pieces:
        text += piece
        line = max(given, text.rfind("\n") + 1, text.rfind("\r") + 1)
        cut = len(text) - _REACH if len(text) - line > 2 * _REACH else line
        if cut > given:
            secrets = sorted(secrets_in(text))
            yield _masked_part(text, secrets, given, cut)
            goes_on = cut > line or any(start < cut <= end for start, end, _ in secrets)
            given = min(cut, _REACH) if goes_on else 0
            text = text[cut - given :]
    yield _masked_part(text, sorted(secrets_in(text)), given, len(text))


def refuse_secrets(*texts: str) -> None:
    for text in texts:
        for start, _, kind in secrets_in(text):
            line = text.count("\n", 0, start) + 1
            raise Refused(f"Line {line} holds what looks like a secret ({kind}). Say where it is kept instead.")


def refuse_approval_codes(*texts: str) -> None:
    if any(APPROVAL_PREFIX in text.upper() and re.search(_APPROVAL, text) for text in texts):
        raise Refused("This holds an approval code, which is never passed on. A person gives it to the task's holder.")


def _certain_secrets(text: str, kinds: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    folded = text.casefold()
    for kind in kinds:
        if _has_clue(folded, _CLUES[kind]):
            yield from ((*found.span(), kind) for found in re.finditer(_SHAPES[kind], text))
    for value in _known:
        if value in text:
            yield from ((*found.span(), "secret") for found in re.finditer(re.escape(value), text))


def _masked_part(text: str, secrets: list[tuple[int, int, str]], at: int, until: int) -> str:
    pieces = []
    for start, end, kind in secrets:
        if start >= until:
            break
        if start >= at:
            pieces += [text[at:start], f"[masked {kind}]"]
        at = max(at, end)
    return "".join(pieces) + text[at:until]


def _env_files(folder: str) -> Iterator[tuple[str, str]]:
    import glob

    for name in (name for pattern in _ENV_FILES for name in glob.glob(pattern, root_dir=folder)):
        path = os.path.join(folder, name)
        if os.path.isfile(path) and not name.endswith(("example", "sample", "template", "dist")):  # a pipe would hang
            with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
                for key, double, single, bare in re.findall(_ENV_LINE, file.read(_ENV_BYTES)):
                    yield key, double.replace("\\n", "\n").replace('\\"', '"') or single or bare.partition(" #")[0]


def _url_passwords(text: str) -> Iterator[tuple[int, int, str]]:
    if "://" in text and "@" in text:
        for found in re.finditer(_URL_PASSWORD, text):
            if not re.fullmatch(_PLACEHOLDER, found[1]) and found[1].lower() != "password":
                yield *found.span(1), "URL password"


def _named_values(text: str) -> Iterator[tuple[int, int, str]]:
    pair, at = re.compile(_PAIR), 0
    while found := pair.search(text, at):
        at = found.end(1)  # a harmless value may hold the next name
        before = text[max(0, found.start() - 30) : found.start()]
        if _is_secret(before, *found.groups()):
            more = len(found[3]) >= 200 and re.compile(f"{_BARE}*+").match(text, found.end())
            at = more.end() if more else found.end()
            yield found.start(3), at, "password"


def _has_clue(folded: str, clues: str) -> bool:
    """One of the words before the `+`, and one of those after it if there are any."""
    first, _, second = clues.partition("+")
    return any(map(folded.__contains__, first.split())) and (not second or _has_clue(folded, second))


def _is_secret_argument(command: str, given: str) -> bool:
    """Where a program takes a secret, all is one but a reference, a placeholder, a flag, a port or a user id."""
    value = given.strip("\\\"'`")
    if re.match(r"'\$\w*[a-z]", given):  # the shell expands nothing in single quotes
        return True
    if re.fullmatch(r"\d{1,5}(?::\d+)?", value):
        return "pass" in command
    is_path = value.startswith("/") and not _is_literal(value)
    return not (is_path or re.fullmatch(_PLACEHOLDER, value) or re.fullmatch(f"{_REFERENCE}|-.*|\\W*", value))


def _is_literal(value: str) -> bool:
    """Whether it could be the secret itself, and is not a placeholder or the place where the secret is kept."""
    if re.fullmatch(_PLACEHOLDER, value) or re.fullmatch(_REFERENCE, value):
        return False
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/=]{30,}", value) and _looks_random(value)
    return bool(is_base64) or not re.fullmatch(_PATH, value[:200])


def _is_mixed(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _looks_random(value: str) -> bool:
    """A commit's id does not count."""
    return any(map(_is_mixed, re.findall(r"[A-Za-z0-9+]{16,}", value))) and not re.fullmatch(r"[0-9a-f]{40}", value)


def _is_secret(before: str, key: str, separator: str, value: str) -> bool:
    """Tells `password=hunter2` from `password=password`, `password: str` and `token = lexer.next()`."""
    quoted = value.lstrip("\\")[:1] in "\"'`"
    value = value.strip("\\\"'`") if quoted else value.rstrip(".)]}")
    if len(value) < 4 or not _is_literal(value):
        return False
    is_name = re.fullmatch(_NAMES, value[:200]) or (value.isalpha() and key[:4].lower() in value.lower())
    if not quoted and (is_name or re.match(r"[\w.]+[(\[]|-", value)):
        return False
    if key.lower() == "key":
        return _looks_random(value) and not re.search(r"(?i)(?:public|cache|idempotency|primary|--|gpg).?$", before)
    if separator == " " and not (key == "PASSWORD" and quoted):
        is_option = re.search(r"(?<!\S)--?(?:\w[\w-]*)?$", before)
        if not is_option or before.endswith(("-no-", "-ask-")):
            return _looks_random(value)
    if separator.startswith(" is"):
        return _is_mixed(value) and len(value) >= _COMMON_KEYS.get(key.lower(), 6) and value.count("-") < 2
    if key.lower() in _COMMON_KEYS:
        return _is_mixed(value) and len(value) >= _COMMON_KEYS[key.lower()]
    is_given = separator == "=" or (separator == " " and len(value) > 7)  # as against "the --password option"
    return (quoted and not is_name and " " not in value) or is_given or len(value) >= (6 if _is_mixed(value) else 18)
