"""Two repositories under one home, and who works where."""

import os
import shutil
import sys
from pathlib import Path

import scratch

from soaking import history
from soaking.workers import COLLEAGUES, HERE, Colleague, FramedColleague, Locker, Runner, Shipper, Worker


def assemble(folder: Path) -> list[Worker]:
    """`run` has the board of `shop` to itself, since a colleague would take over the task of a run that is stopped."""
    app, shop = scratch.enter(folder), scratch.repository(folder / "shop")
    (log := folder / "history").touch()
    os.environ.update({history.VARIABLE: str(log), "SOAK_PYTHON": sys.executable})

    def worktree(name: str) -> Path:
        scratch.git(app, "worktree", "add", "--quiet", "--detach", str(folder / name))
        return folder / name

    def with_workflow(checkout: Path) -> Path:
        (checkout / ".bulma").mkdir()
        shutil.copy(HERE / "workflow.yaml", checkout / ".bulma")
        scratch.git(checkout, "add", ".bulma")
        scratch.git(checkout, "commit", "--quiet", "--message=Describe the workflow")
        return checkout

    scratch.git(with_workflow(shop), "config", "maintenance.auto", "false")  # which would leave a process
    shippers = [Shipper(f"ship{n}", "app", with_workflow(worktree(f"ship{n}"))) for n in range(2)]
    workers = [
        *(Colleague(f"w{n}", "app", app) for n in range(0, COLLEAGUES, 2)),
        *(FramedColleague(f"w{n}", "app", worktree(f"w{n}")) for n in range(1, COLLEAGUES, 2)),
        *shippers,
        *(Locker(f"lock{n}", "app", shipper.checkout) for n, shipper in enumerate(shippers)),
        Shipper("ship2", "shop", shop),
        Locker("lock2", "shop", shop),
        *(Runner(f"night{n}", "shop", shop) for n in range(2)),
    ]
    for worker in workers:
        worker.bus.join(worker.name)
    return workers


def set_leases(folder: Path, seconds: float) -> None:
    (draft := folder / "config.yaml").write_text(
        f"qa_lease_minutes: {seconds / 60}\ntask_lease_minutes: {seconds / 60}\n"
    )
    draft.replace(folder / ".bulma" / "config.yaml")
