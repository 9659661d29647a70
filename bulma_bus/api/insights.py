"""`bus.insight`."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from bulma_bus.api.group import Group
from bulma_bus.errors import BadInput
from bulma_bus.handoff.pulls import check_pull
from bulma_bus.ledger import observations
from bulma_bus.ledger.lookback import Lookback, lookback
from bulma_bus.ledger.observations import Observation, Recorded
from bulma_bus.store import shared_log
from bulma_bus.store.clock import check_time, stamp
from bulma_bus.text import as_tuple


class Insights(Group):
    def add(
        self,
        id: str,
        pattern: str,
        *,
        source: str,
        axis: str,
        pr_url: str = "",
        reviewer: str = "",
        job: str = "",
        sha: str = "",
        path: str = "",
        line: int | None = None,
        severity: str = "important",
        claim_true: str = "unknown",
        keywords: Sequence[str] = (),
        reviewed: bool = False,
        flagged: Sequence[str] = (),
    ) -> Recorded:
        """Record one review comment, or with `source="fd"` one defect that the agents' own gates caught."""
        context, pr_ref = self._context, pr_url
        if pr_url and not re.fullmatch(r"[\w.-]+(/[\w.-]+)+#\d+", pr_url):
            pr_ref = f"{(pull := check_pull(pr_url)).repo}#{pull.number}"
        where = (pr_ref, job, sha, reviewer, path, line)
        what = (axis, severity, claim_true, pattern, as_tuple(keywords))
        given = Observation(str(id), source, *where, *what, "", "", stamp(context.store.clock()))
        new = observations.checked(given, reviewed, as_tuple(flagged))
        context.write(
            lambda tx, actor: None, who="anyone", rehearse=True
        )  # the same callers may write here as on the bus
        added = shared_log.append_unless(
            observations.file_in(context.location.home),
            json.dumps(new.to_json()),
            lambda lines: any(row and row.get("id") == new.id for row in observations.parsed(lines)),
        )
        return Recorded(new.id, not added, new)

    def lookback(self, *, since: str = "30d") -> Lookback:
        """The time from `since` until now, against as long a time before it."""
        now = self._context.store.clock()
        if (start := check_time(since, now)) >= now:
            raise BadInput(f"{stamp(start)} is not in the past. Give an earlier date.")
        return lookback(
            observations.parsed(shared_log.lines(observations.file_in(self._context.location.home))), start, now
        )
