"""Three graphs as Python functions: a developer, a QA that crashes once, and triage. Run it with no arguments."""

import tempfile
from pathlib import Path

from bulma_bus import Briefing, Bus, Finish, Switch


def main(folder: Path) -> None:
    bus = Bus(folder, home=folder / "home")  # a real program says Bus()

    def developer(briefing: Briefing) -> Switch | Finish:
        if briefing.result and briefing.result.status == "PASS":
            print("developer: QA passed, so the job is done")
            return Finish("done")
        with bus.node("fix" if briefing.result else "build") as node:
            print(f"developer: {node.node}")
        return Switch("qa", body="Check the login form.", fields={"fixed": "yes" if briefing.result else "no"})

    def qa(briefing: Briefing) -> Switch | Finish:
        assert briefing.request and briefing.state
        if briefing.request.get("fixed") == "yes":
            print("qa: all good")
            return Finish("PASS")
        if briefing.result and briefing.result.sender == "triage":
            print("qa: the bug is this PR's")
            return Finish("FAIL", body=briefing.result.body)
        if not briefing.state.get("plan"):
            bus.state(fields={"plan": "desktop, phone"})
            raise RuntimeError("The browser crashed")
        print(f"qa: continuing with the saved plan ({briefing.state.get('plan')})")
        return Switch("triage", body="The button is off the screen on a phone.")

    def triage(briefing: Briefing) -> Finish:
        print("triage: it does not happen on main")
        return Finish("PR_BUG", body="The new form is wider than a phone.")

    graphs = {"developer": developer, "qa": qa, "triage": triage}
    bus.start("developer", job="dev-abc-123", pr_url="https://github.com/acme/app/pull/7", body="Add a login form.")
    try:
        bus.run(graphs)
    except RuntimeError as error:
        print(f"{error}; the stack is {' → '.join(bus.status().stack)}. Running again.")
    stopped = bus.run(graphs)
    print(f"Stopped: {stopped.reason}. {stopped.message}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
