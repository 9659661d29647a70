"""Asking the client which folders it has open. It is asked at each call, so that no change is missed."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

ANSWER_SECONDS = 3
_QUESTION = "roots"


def question(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.InputRequiredResult | None:
    """In the newer protocol a server sends no requests. It answers a call with a question, and is called again."""
    if _has_roots(context) and context.protocol_version in MODERN_PROTOCOL_VERSIONS and not params.request_state:
        return types.InputRequiredResult(input_requests={_QUESTION: types.ListRootsRequest()}, request_state=_QUESTION)
    return None


async def of_client(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> list[str] | None:
    """None if the client does not say."""
    if not _has_roots(context):
        return _codex_workspaces(context.meta or params.meta)
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        answer = (params.input_responses or {}).get(_QUESTION)
    else:
        try:
            answer = await context.session.send_request(types.ListRootsRequest(), types.ListRootsResult, ANSWER_SECONDS)
        except (MCPError, ValidationError):
            return None
    if not isinstance(answer, types.ListRootsResult):
        return None
    addresses = [urlsplit(str(root.uri)) for root in answer.roots]
    return _paths([os.fsdecode(unquote_to_bytes(each.path)) for each in addresses if each.netloc in ("", "localhost")])


def _has_roots(context: ServerRequestContext[Any]) -> bool:
    return context.session.check_client_capability(types.ClientCapabilities(roots=types.RootsCapability()))


def _codex_workspaces(meta: Any) -> list[str] | None:
    """Codex has no roots, but names its repositories in a call."""
    turn = (meta or {}).get("x-codex-turn-metadata")
    if isinstance(turn, dict) and isinstance(workspaces := turn.get("workspaces"), dict):
        return _paths(list(workspaces))
    return None


def _paths(names: list[str]) -> list[str]:
    return [name for name in names if os.path.isabs(name) and "\0" not in name]
