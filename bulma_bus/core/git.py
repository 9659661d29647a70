"""Asking git about a checkout. Never call these inside a transaction."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from bulma_bus.core import repository
from bulma_bus.core.errors import Refused
from bulma_bus.core.repository import REDIRECTING
from bulma_bus.core.text import quoted
from bulma_bus.core.transaction import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Event

SECONDS = 600
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
_NOT_RUN = -1

# These outrank the user's settings that change which names are listed, or what else is printed among them.
_SETTINGS = ("log.showSignature=false", "log.showRoot=true", "diff.autoRefreshIndex=true", "diff.relative=false")
_VERIFY = ("rev-parse", "--verify", "--quiet", "--end-of-options")
_NAMES = ("--name-only", "--no-renames", "--no-color", "--ignore-submodules=untracked", f"-O{os.devnull}")


class NoAnswer(Refused):
    """Git is missing, distrusts the repository or cannot read it. That is not the same as there being no commit."""

    def __init__(self, folder: Path, complaint: str) -> None:
        super().__init__(
            f"git gives no answer in {quoted(str(folder), 300)}: {quoted(complaint, 400)}. "
            "Put that right, so that git status works there."
        )


# Starting git


def run(folder: Path, *arguments: str, seconds: float = SECONDS) -> tuple[bool, str]:
    """Whether git succeeded, and its output or else its complaint."""
    code, output = _run(folder, arguments, seconds)
    return code == 0, output


def answer(folder: Path, *arguments: str) -> str:
    """Git's output. Raises NoAnswer."""
    ok, output = run(folder, *arguments)
    if not ok:
        raise NoAnswer(folder, output)
    return output


def listed(folder: Path, *arguments: str, given: Iterable[str] = ()) -> list[str]:
    """The entries that a command with -z prints, as exact as file names. It reads `given` so too. Raises NoAnswer."""
    code, output = _run(folder, arguments, given=b"".join(os.fsencode(each) + b"\0" for each in given), exact=True)
    if code and (code != 1 or output):  # a silent 1 means that nothing was found
        raise NoAnswer(folder, output)
    return output.split("\0")[:-1]


def stoppable(
    folder: Path,
    command: Sequence[str],
    stop: Event | None,
    *,
    seconds: float = SECONDS,
    inherited: Sequence[int] = (),
    variables: Mapping[str, str] | None = None,
) -> tuple[bool, str]:
    """For a hook, or a git that may start a filter or a fetch: whether it succeeded, and all that it printed.

    None of its processes gets a terminal, or outlives it.
    """
    if not folder.is_dir():
        return False, f"{folder} is gone"
    import tempfile

    from bulma_bus.core import child

    with tempfile.TemporaryFile() as output:
        ended = child.run(
            command,
            cwd=folder,
            stop=stop,
            timeout=seconds,
            given=b"",
            stdout=output,
            stderr=output,
            env={**_environment(), **(variables or {})},
            inherited=inherited,
            detached=True,
        )
        output.seek(0)
        said = output.read().decode(errors="replace").rstrip()
    return (False, f"{said}\nit was stopped".strip()) if ended.cut_short else (not ended.status, said)


def to_the_end(folder: Path, *arguments: str, inherited: Sequence[int] = ()) -> tuple[bool, str]:
    """Like `run`, for a short change that must not be left half made.

    It runs no hook, and outlives a kill of ours. So do the locks in `inherited`, which it keeps open.
    """
    code, output = _run(folder, (*NO_HOOKS, *arguments), SECONDS, inherited, apart=True)
    return code == 0, output


def last_line(complaint: str) -> str:
    return quoted(complaint.splitlines()[-1] if complaint else "it failed", 200)


def _environment() -> dict[str, str]:
    env = {key: value for key, value in os.environ.items() if key not in REDIRECTING} | {"GIT_TERMINAL_PROMPT": "0"}
    return env | _not_ignoring(env)


def _run(
    folder: Path,
    arguments: tuple[str, ...],
    seconds: float = SECONDS,
    inherited: Sequence[int] = (),
    apart: bool = False,
    given: bytes = b"",
    exact: bool = False,
) -> tuple[int, str]:
    import subprocess

    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            input=given,
            capture_output=True,
            env=_environment(),
            timeout=seconds,
            pass_fds=inherited,
            start_new_session=apart,
        )
    except FileNotFoundError:
        return _NOT_RUN, "git is not installed, or is not on the PATH"
    except subprocess.TimeoutExpired:
        return _NOT_RUN, f"it took more than {seconds:g} s"
    except (OSError, ValueError) as error:
        return _NOT_RUN, str(error)
    if done.returncode < 0:  # it has said nothing, which must not be read as "no such commit"
        return _NOT_RUN, f"it was ended by signal {-done.returncode}"
    if exact and not done.returncode:
        return 0, os.fsdecode(done.stdout)
    return done.returncode, (done.stderr if done.returncode else done.stdout).decode(errors="replace").rstrip()


# Commits and branches


def head(folder: Path, branch: str = "", warn: Callable[[str], None] | None = None) -> tuple[str, str]:
    """The branch and commit that are checked out, or the tip of `branch`.

    What cannot be known is empty, since work can go on without it. If git is the cause, `warn` is told.
    """
    try:
        if branch:
            return branch, tip(folder, branch) or _remote_tip(folder, branch)
        ok, output = run(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        if not ok:
            return "", commit_id(folder, "HEAD")
    except NoAnswer as error:
        if warn:
            warn(f"No commit is recorded. {error}")
        return branch, ""
    sha, _, ref = output.partition("\n")
    return ("" if ref == "HEAD" else ref.removeprefix("refs/heads/")), sha


def commit_id(folder: Path, ref: str) -> str:
    """In full; empty if there is no such commit, or `folder` is the top of no checkout. Raises NoAnswer."""
    code, output = _run(folder, (*_VERIFY, f"{ref}^{{commit}}"))
    if code == 0:
        return output if output.isalnum() else ""
    if not os.path.lexists(folder / ".git"):
        return ""
    if code != 1 and output:
        raise NoAnswer(folder, output)
    if ref == "HEAD" or ref.startswith("refs/heads/"):
        _check_undamaged(folder, ref)
    return ""


def tip(folder: Path, branch: str) -> str:
    """Of a local branch; empty if there is none. Raises NoAnswer."""
    return commit_id(folder, f"refs/heads/{branch}")


def contains(folder: Path, tip: str, commit: str) -> bool:
    """Whether `commit` is in the history of `tip`. One that git does not know is not."""
    return commit == tip or run(folder, "merge-base", "--is-ancestor", "--end-of-options", commit, tip)[0]


def commits_beyond(folder: Path, tip: str, others: Sequence[str]) -> int:
    """How many commits, merges apart, `tip` has that none of `others` has. Raises NoAnswer, also if one is missing."""
    without = (f"^{each}" for each in others)
    return int(answer(folder, "rev-list", "--count", "--no-merges", "--end-of-options", tip, *without, "--"))


def branches(folder: Path) -> dict[str, str]:
    """The tip of each local branch. Raises NoAnswer."""
    listed = answer(folder, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
    return {name: tip for name, _, tip in (line.partition(" ") for line in listed.split("\n")) if name}


def remotes(folder: Path) -> list[str]:
    """Origin first."""
    ok, output = run(folder, "remote")
    return sorted(output.split(), key=lambda name: name != "origin") if ok else []


def on_remotes(folder: Path, branch: str) -> list[str]:
    """The refs under which `branch` has been fetched, origin's first."""
    refs = (f"refs/remotes/{remote}/{branch}" for remote in remotes(folder))
    return [ref for ref in refs if commit_id(folder, ref)]


@cache
def author(folder: Path) -> tuple[str, ...]:
    """Git's options for a commit of ours. It is made in the user's name, if git knows that."""
    if all(run(folder, "var", f"GIT_{role}_IDENT")[0] for role in ("AUTHOR", "COMMITTER")):
        return ()
    return ("-c", "user.name=Bulma Bus", "-c", "user.email=bulma-bus@localhost")


def _check_undamaged(folder: Path, ref: str) -> None:
    """For a ref that gave no commit. Git is silent only about one that was never made."""
    code, output = _run(folder, (*_VERIFY, ref))
    if code == 0:
        raise NoAnswer(folder, f"{ref} names {output}, which cannot be read")
    if output or (ref == "HEAD" and not run(folder, "symbolic-ref", "--quiet", "HEAD")[0]):
        raise NoAnswer(folder, output or "HEAD is damaged")


def _remote_tip(folder: Path, branch: str) -> str:
    tip = commit_id(folder, f"refs/remotes/origin/{branch}")
    return tip or next((commit_id(folder, ref) for ref in on_remotes(folder, branch)), "")


# Files


def ignores_case(folder: Path) -> bool:
    """Whether `src/api` and `src/API` are one folder on this disk."""
    return run(folder, "config", "--bool", "core.ignorecase") == (True, "true")


def untracked(folder: Path) -> set[str]:
    """The new files that are not ignored. Raises NoAnswer."""
    found = _paths(folder, "ls-files", "--others", "--exclude-standard")
    return {path for path in found if not is_placeholder(folder, path)}


def uncommitted(folder: Path) -> str | None:
    """A checksum of the changes to tracked files; empty if there are none, and None if git gives no answer."""
    patch = ("diff-index", "--patch", "--full-index", "--submodule=diff", "--ignore-submodules=untracked")
    ok, output = run(folder, "-c", "core.fsmonitor=", "--no-optional-locks", *patch, "HEAD", "--")
    return (output and digest(output.encode())[:12]) if ok else None


def differing(folder: Path, *commits: str) -> set[str]:
    """The files that differ between two commits, or between one and the checkout. Raises NoAnswer."""
    return _paths(folder, "diff", *_NAMES, *commits)


def touched(folder: Path, tip: str, others: Sequence[str]) -> set[str]:
    """The files that were changed by the commits that `commits_beyond` counts. Raises NoAnswer."""
    return _paths(folder, "log", *_NAMES, "--no-merges", "--format=", tip, *(f"^{each}" for each in others))


def changed_files(folder: Path, base: str, trunk: str) -> tuple[str, ...]:
    """Those not yet committed, and those that commits since `base` have changed for good.

    Commits that are also in `trunk` or the remote's main branch came in by a merge or a rebase, and are someone else's.
    """
    found = untracked(folder)
    if not commit_id(folder, "HEAD"):
        return tuple(sorted(found | _paths(folder, "ls-files")))
    found |= _paths(folder, "diff", *_NAMES, "HEAD")
    if base and (base := commit_id(folder, base)):
        theirs = filter(None, (base, trunk, _remote_tip(folder, "HEAD")))
        found |= touched(folder, "HEAD", list(theirs)) & differing(folder, base)
    return tuple(sorted(found))


def _paths(folder: Path, verb: str, *arguments: str) -> set[str]:
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    return set(filter(None, answer(folder, *settings, verb, "-z", *arguments, "--").split("\0")))


# A host's sandbox leaves placeholders in a checkout, which are overlooked. Inside the sandbox each is a device, which
# `git add` fails on. Outside it is an empty, read-only file.

PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json"),
    *(".profile", ".ripgreprc", ".vscode", ".zprofile", ".zshrc"),
)
PLACEHOLDER_FOLDER = ".claude"  # any name in it can be one
_SUFFIX = ".bulma-placeholders"


def has_placeholder_name(path: str) -> bool:
    return Path(path).name in PLACEHOLDERS or PLACEHOLDER_FOLDER in Path(path).parts


def is_placeholder(checkout: os.PathLike[str] | str, untracked: str) -> bool:
    """For a path that git lists as untracked. A folder counts if it holds nothing else."""
    path = Path(checkout, untracked)
    if has_placeholder_name(untracked):
        with suppress(OSError):
            found = path.lstat()
            if stat.S_ISDIR(found.st_mode):
                return all(is_placeholder(checkout, os.path.join(untracked, name)) for name in os.listdir(path))
            return stat.S_ISCHR(found.st_mode) or not (found.st_size or found.st_mode & stat.S_IWUSR)
    return False


@contextmanager
def ignoring_placeholders(checkout: Path) -> Iterator[dict[str, str]]:
    """Variables under which git ignores files of these names, besides what the user ignores. No setting is changed."""
    import tempfile

    is_set, users = run(checkout, "config", "--path", "core.excludesFile")
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "ignore")
    names = (*(f"/{name}" for name in PLACEHOLDERS), f"**/{PLACEHOLDER_FOLDER}/*")
    patterns = [f"{each}\n!{each}/" for each in names]  # but no folder
    number = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    with tempfile.NamedTemporaryFile(suffix=_SUFFIX, buffering=0) as file:
        file.write(os.fsencode("\n".join([*patterns, repository.read(str(checkout), users if is_set else usual)])))
        yield {
            "GIT_CONFIG_COUNT": str(number + 1),
            f"GIT_CONFIG_KEY_{number}": "core.excludesFile",
            f"GIT_CONFIG_VALUE_{number}": file.name,
        }


def _not_ignoring(env: Mapping[str, str]) -> dict[str, str]:
    """Variables that undo `ignoring_placeholders`, so that our own look finds a real file of such a name."""
    return {name.replace("VALUE", "KEY"): "bulma.unused" for name, value in env.items() if value.endswith(_SUFFIX)}
