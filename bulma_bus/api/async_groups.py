"""The groups of `AsyncBus`. Each line takes its signature and its docstring from the method that it names."""

from __future__ import annotations

from bulma_bus.api.approvals import ApprovalApi
from bulma_bus.api.artifacts import ArtifactApi
from bulma_bus.api.async_calls import AsyncGroup, awaited, entered
from bulma_bus.api.decisions import DecisionApi
from bulma_bus.api.history import HistoryApi
from bulma_bus.api.insights import InsightApi
from bulma_bus.api.jobs import Jobs
from bulma_bus.api.locks import Locks
from bulma_bus.api.memory import MemoryApi
from bulma_bus.api.nodes import Nodes
from bulma_bus.api.qa import Qa
from bulma_bus.api.tasks import TaskApi
from bulma_bus.api.worktrees import WorktreeApi


class AsyncQa(AsyncGroup):
    """`bus.qa`, for async code."""

    next = awaited(Qa.next)
    claim = awaited(Qa.claim)
    renew = awaited(Qa.renew)
    release = awaited(Qa.release)
    hold = entered(Qa.hold)
    run = awaited(Qa.run)


class AsyncLocks(AsyncGroup):
    """`bus.lock`, for async code."""

    hold = entered(Locks.hold)
    run = awaited(Locks.run)
    take = awaited(Locks.take)
    release = awaited(Locks.release)
    list = awaited(Locks.list)


class AsyncJobs(AsyncGroup):
    """`bus.job`, for async code."""

    add = awaited(Jobs.add)
    list = awaited(Jobs.list)
    show = awaited(Jobs.show)
    set = awaited(Jobs.set)
    continue_ = awaited(Jobs.continue_)
    pause = awaited(Jobs.pause)
    abort = awaited(Jobs.abort)


class AsyncNodes(AsyncGroup):
    """`bus.node`, for async code."""

    __call__ = entered(Nodes.__call__)
    enter = awaited(Nodes.enter)
    exit = awaited(Nodes.exit)


class AsyncTaskApi(AsyncGroup):
    """`bus.task`, for async code."""

    add = awaited(TaskApi.add)
    import_ = awaited(TaskApi.import_)
    edit = awaited(TaskApi.edit)
    list = awaited(TaskApi.list)
    show = awaited(TaskApi.show)
    claim = awaited(TaskApi.claim)
    renew = awaited(TaskApi.renew)
    done = awaited(TaskApi.done)
    block = awaited(TaskApi.block)
    cancel = awaited(TaskApi.cancel)
    retry = awaited(TaskApi.retry)
    usage = awaited(TaskApi.usage)
    check = awaited(TaskApi.check)


class AsyncWorktreeApi(AsyncGroup):
    """`bus.worktree`, for async code."""

    bind = awaited(WorktreeApi.bind)


class AsyncArtifactApi(AsyncGroup):
    """`bus.artifact`, for async code."""

    add = awaited(ArtifactApi.add)
    list = awaited(ArtifactApi.list)
    show = awaited(ArtifactApi.show)


class AsyncApprovalApi(AsyncGroup):
    """`bus.approval`, for async code."""

    grant = awaited(ApprovalApi.grant)
    use = awaited(ApprovalApi.use)


class AsyncDecisionApi(AsyncGroup):
    """`bus.decision`, for async code."""

    new = awaited(DecisionApi.new)
    list = awaited(DecisionApi.list)
    show = awaited(DecisionApi.show)
    resolve = awaited(DecisionApi.resolve)


class AsyncMemoryApi(AsyncGroup):
    """`bus.memory`, for async code."""

    add = awaited(MemoryApi.add)
    list = awaited(MemoryApi.list)
    show = awaited(MemoryApi.show)
    search = awaited(MemoryApi.search)
    edit = awaited(MemoryApi.edit)
    forget = awaited(MemoryApi.forget)
    audit = awaited(MemoryApi.audit)
    rebuild_index = awaited(MemoryApi.rebuild_index)


class AsyncHistoryApi(AsyncGroup):
    """`bus.history`, for async code."""

    show = awaited(HistoryApi.show)
    search = awaited(HistoryApi.search)
    prompt = awaited(HistoryApi.prompt)


class AsyncInsightApi(AsyncGroup):
    """`bus.insight`, for async code."""

    add = awaited(InsightApi.add)
    lookback = awaited(InsightApi.lookback)
