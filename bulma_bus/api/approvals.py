"""`bus.approval`."""

from __future__ import annotations

from bulma_bus.api.group import Group
from bulma_bus.services.task_mail import with_board
from bulma_bus.tasks import approvals
from bulma_bus.tasks.approvals import Approval


class ApprovalApi(Group):
    """A person's consent to one dangerous step of one task, as a code that works once and for 15 minutes.

    The operation is delete, deploy, production, spend, force-push, public-contract or scope. Any other is
    `BadInput`, and so is an unknown task.
    """

    def grant(self, operation: str, *, task: str | int) -> Approval:
        """As a person, make a code for the task's holder. Only the `Approval` returned here ever has the code.

        Raises `Refused` if the caller is no person at a terminal, or if the task is finished.
        """
        operation = approvals.check_operation(operation)
        return self._context.write(lambda tx, actor: approvals.grant(tx, actor, str(task), operation), who="anyone")

    def use(self, code: str, *, task: str | int, operation: str) -> Approval:
        """Spend a code, and return its approval. Do the operation only if this returns.

        Raises `Refused` if the code is unknown, used, expired, or for another task or operation, and `LeaseLost` if
        the caller does not hold the task.
        """
        operation = approvals.check_operation(operation)
        return self._context.write(
            with_board(lambda board, actor: approvals.use(board, actor, board.get(str(task)), code, operation))
        )
