"""`bus.insight`."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.api.group import Group
from bulma_bus.ledger.lookback import Lookback, lookback
from bulma_bus.ledger.observations import Observation, Recorded
from bulma_bus.services import insights
from bulma_bus.store.clock import stamp
from bulma_bus.text import as_tuple


class InsightApi(Group):
    """What human reviewers find in pull requests, and whether the agents miss less of it over time."""

    def add(
        self,
        id: str | int,
        pattern: str,
        *,
        source: str,
        axis: str,
        pr_url: str = "",
        reviewer: str = "",
        job: str | int = "",
        sha: str = "",
        path: str = "",
        line: int | None = None,
        severity: str = "important",
        claim_true: str = "unknown",
        keywords: Sequence[str] | str = (),
        reviewed: bool = False,
        flagged: Sequence[str] | str = (),
    ) -> Recorded:
        """Record one review comment, once per `id`, and return the observation. INSIGHTS.md explains the fields.

            bus.insight.add(1042, "An error is swallowed", source="reviewer", axis="correctness",
                            pr_url="acme/app#7", reviewer="octocat")

        With `source="fd"` and a `job`, it is a defect that the agents' own gates caught. `reviewed` says that the
        agents had reviewed the pull request, and `flagged` where they had findings, each as `PATH:LINE`; a comment
        near one of those counts as caught.

        Raises `BadInput` for a missing or unknown value or a bot's comment, and `Refused` for a text with a secret.
        """
        where = (pr_url, str(job), sha, reviewer, path, line)
        what = (axis, severity, claim_true, pattern, as_tuple(keywords))
        given = Observation(str(id), source, *where, *what, "", "", stamp(self._context.store.clock()))
        return insights.record(self._context, given, reviewed, as_tuple(flagged))

    def lookback(self, *, since: str = "30d") -> Lookback:
        """Return the misses per pull request from `since` until now, against as long a time before it.

        `since` is a date or an age, such as `2026-01-31` or `30d`. Raises `BadInput` unless it lies in the past.
        """
        return lookback(self._context.location.home, since, self._context.store.clock())
