"""The hosts' pinned versions, and their installation. This is the only part that uses the real network."""

import json
import subprocess

from filelock import FileLock

VERSIONS = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.3",
    "@google/gemini-cli": "0.72.0",
    "@github/copilot": "1.0.102",
    "opencode-ai": "1.19.5",
}


def install(folder):
    """Install the hosts unless they are there already, and return the folder of their programs."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "install.lock"):
        if _installed(folder) != VERSIONS:
            packages = [f"{name}@{version}" for name, version in VERSIONS.items()]
            options = ["--prefix", folder, "--save-exact", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "install", *options, *packages], stdin=subprocess.DEVNULL, check=True, timeout=1200)
    return folder / "node_modules/.bin"


def _installed(folder):
    record = folder / "node_modules/.package-lock.json"  # npm writes it last
    if not record.exists():
        return {}
    packages = json.loads(record.read_text())["packages"]
    return {name: packages.get(f"node_modules/{name}", {}).get("version") for name in VERSIONS}
