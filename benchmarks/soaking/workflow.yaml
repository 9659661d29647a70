graphs:
  build:
    calls: [e2e]
    verdicts: {DONE: release}
  e2e:
    verdicts: [PASS, FAIL]
    holds: browser
  release:
    requires: {e2e: PASS}
    holds: staging
    verdicts: {SHIPPED: done, REDO: build}
  fix:  # for the tasks of `run`
    holds: browser
    verdicts: {FIXED: done}
resources:
  browser: {slots: 2}
  staging: {scope: machine}
