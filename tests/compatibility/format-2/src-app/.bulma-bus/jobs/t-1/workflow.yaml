# This job keeps the workflow that it started with, from .bulma/workflow.yaml
graphs:
  planner:
    verdicts: {READY: implementer, REJECTED: blocked}
  implementer:
    verdicts: {DONE: security}
    calls: [e2e]
    max_laps: 1
  e2e:
    verdicts: [PASS, FAIL]
    holds: browser
  security:
    verdicts: {PASS: release, FAIL: implementer}
  release:
    verdicts: {SHIPPED: done, ABORTED: blocked}
    holds: staging
    requires: {security: PASS, e2e: PASS}
resources:
  browser:
    slots: 1
    scope: repository
  staging:
    slots: 1
    scope: machine
