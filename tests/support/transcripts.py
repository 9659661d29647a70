"""Writing transcripts as the hosts do."""

import json
from pathlib import Path
from urllib.parse import quote

from support import put

AT = "2026-01-31T09:00:00Z"


def lines(path, records):
    return put(
        Path.home() / path, "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in records)
    )


def claude(name, cwd, *records):
    complete = ({"cwd": str(cwd), "timestamp": AT, **each} if isinstance(each, dict) else each for each in records)
    return lines(f".claude/projects/any/{name}.jsonl", complete)


def asked(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}, **more}


def answered(response, fresh, written, cached, output, **more):
    usage = {
        "input_tokens": fresh,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": cached,
        "output_tokens": output,
    }
    return {"type": "assistant", "message": {"id": response, "usage": usage}, **more}


def codex(name, cwd, *payloads, folder="sessions/2026/01/31", **meta):
    first = {"type": "session_meta", "payload": {"id": name, "cwd": str(cwd), **meta}}
    events = ({"timestamp": each.pop("at", AT), "type": "event_msg", "payload": each} for each in map(dict, payloads))
    return lines(f".codex/{folder}/rollout-{name}.jsonl", [first, *events])


def counted(prompt, cached, output):
    return {
        "type": "token_count",
        "info": {"total_token_usage": {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output}},
    }


def grok(session, cwd, prompt, cached):
    (Path.home() / ".grok/sessions" / quote(str(cwd), safe="") / session).mkdir(parents=True)
    row = {
        "msg": "shell.turn.inference_done",
        "sid": session,
        "ts": AT,
        "ctx": {"prompt_tokens": prompt, "cached_prompt_tokens": cached},
    }
    return lines(".grok/logs/unified.jsonl", [{"msg": "other"}, row])
