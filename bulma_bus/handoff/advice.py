"""The commands that can come next in a checkout, the likeliest first.

Each succeeds as it stands, and from every state they lead to an empty bus.
"""

from __future__ import annotations

from collections.abc import Iterator

from bulma_bus.agents.identity import is_launched, launched_frame
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import EXPIRED
from bulma_bus.core.text import PATH_SHOWN, Step, quoted
from bulma_bus.handoff import claims, files, hops, lap_caps, lookup, ownership, requests, results, slot, verdicts, waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import BLOCKED, DONE, QA_SLOT, RETURN
from bulma_bus.handoff.job_table import PAUSED, WORKER, Job
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.verdicts import Unmet

JOBS_OFFERED = 3


def next_steps(handoff: HandOff) -> tuple[Step, ...]:
    if handoff.is_damaged(handoff.jobs.path) or handoff.is_damaged(handoff.stack.path):
        return (Step("Correct the damaged file by hand, then look again", (handoff.resume,)),)
    if ownership.launch_is_over(handoff):
        return (Step(ownership.PART_IS_OVER, ()),)
    if owner := ownership.other_agent(handoff):
        return ownership.choices(handoff, owner)
    dead = list(dead_run(handoff)) if handoff.run or handoff.slot.holder else []
    steps = dead or _in_order(handoff)
    return tuple(steps) or tuple(_admitted_elsewhere(handoff)) or (_beginning(handoff),)


def _in_order(handoff: HandOff) -> list[Step]:
    """The active frame's steps come before the other jobs', unless a result of one of those is due."""
    own = list(of_frame(handoff, handoff.active)) if handoff.active else []
    due, others = _job_steps(handoff) if files.can_swap(handoff) else ([], [])
    left_out = len(due) + len(others) - JOBS_OFFERED
    due = due[:JOBS_OFFERED]
    others = others[: JOBS_OFFERED - len(due)]
    if left_out > 0:
        others.append(Step(f"{left_out} more jobs wait their turn", (handoff.command("job", "list"),)))
    return [*due, *own, *others, *_queue_steps(handoff)]


def _job_steps(handoff: HandOff) -> tuple[list[Step], list[Step]]:
    """For the jobs that have no frame: the steps that are due, and the others."""
    rows = [row for row in handoff.jobs.all() if not row.finished and not handoff.has_frame(row.id)]
    due: list[Step] = []
    others: list[Step] = []
    for row in rows:
        if _is_due(handoff, row.id):
            due += _pending(handoff, row.id)
        else:
            others += _pending(handoff, row.id)
    if not handoff.active:
        others += [step for row in rows for step in _left_alone(handoff, row)]
    return due, others


def _is_due(handoff: HandOff, job: str) -> bool:
    """Whether the job has a verdict that the last hop gave, or one that can be applied while the active job waits."""
    active, results = handoff.active, files.unapplied(handoff, job)
    if not active or not results or any(result.get("origin") == "bus" for result in results):
        return False
    if active.job in handoff.slot.queue() or handoff.file(active.job).queued:
        return True
    latest = handoff.envelopes.latest()
    return latest is not None and any(result.id == latest.id for result in results)


def _pending(handoff: HandOff, job: str) -> Iterator[Step]:
    carry_on = handoff.command("job", "continue", job)
    pausing = f" (continuing pauses {handoff.active.job})" if handoff.active else ""
    if handoff.file(job).capped:
        yield from at_cap(handoff, job)
    elif results := files.unapplied(handoff, job):
        if cut := next((result for result in results if result.get("origin") == "bus"), None):
            cure = "Queue it again" if requests.can_ask(handoff, job) else "No PR is known, so abort it"
            yield Step(f"The QA of {job} was cut short. {cure}", (claims.again(handoff, job, cut.to),))
        else:
            result = f"{quoted(results[-1].type, 40)} of {job}, {quoted(results[-1].status, 40)}"
            yield Step(f"Apply the {result}{pausing}", (carry_on,))
    elif handoff.file(job).parked or handoff.file(job).unapplied:
        yield Step(f"Take up what is parked for {job}{pausing}", (carry_on,))


def _left_alone(handoff: HandOff, row: Job) -> Iterator[Step]:
    file = handoff.file(row.id)
    at_rest = row.status == PAUSED or (row.lane != WORKER and files.is_in_hand(handoff, row))
    in_qa = handoff.slot.lists(row.id) and not file.queued
    if at_rest and not (file.unapplied or file.parked or in_qa):
        commands = (handoff.command("job", "continue", row.id), handoff.command("job", "abort", row.id))
        yield Step(f"{row.id} is {quoted(row.status or 'unfinished', 40)}. Take it up, or give it up", commands)


def _queue_steps(handoff: HandOff) -> Iterator[Step]:
    waiting = handoff.slot.queue()
    if waiting and not (handoff.active and handoff.active.job in waiting):
        yield from first_in_line(handoff)
    if not handoff.active:
        yield from queued_steps(handoff)
    if handoff.slot.holder:
        yield from frameless_run(handoff)


def _admitted_elsewhere(handoff: HandOff) -> Iterator[Step]:
    """A job's own worktree has an idle bus, since the job is run from the checkout that admitted it."""
    if found := lookup.admitted(handoff, None):
        other, row = found
        yield Step(
            f"This is the worktree of {row.id}, which {quoted(str(other.checkout), PATH_SHOWN)} runs", (other.resume,)
        )


def _beginning(handoff: HandOff) -> Step:
    if handoff.workflows.fault:
        return Step("No new job can start. Correct the workflow file, then look again", (handoff.resume,))
    free = (graph.name for graph in handoff.workflow.graphs.values() if not (graph.requires or graph.inside))
    first = next(free, handoff.workflow.default_sender)
    return Step("No hand-off is pending. To begin one", (handoff.command("start", first),))


def worker_steps(handoff: HandOff, row: Job) -> tuple[Step, ...]:
    file, graph = handoff.file(row.id), files.worker_graph(handoff, row)
    if row.finished or file.outcome or handoff.tx.exists(file.worker_result):
        return ()
    own = ("--worker", "--job", row.id)
    if file.capped:
        return (Step(f"Stop here, and tell the main thread that {row.id} waits on the user", ()),)
    if not (row.lane == WORKER or file.worker):
        return ()
    choices = Choices(handoff, handoff.first_frame(graph, row.id), own)
    return (*_workers_qa(handoff, row, own), *choices.verdicts())


def _workers_qa(handoff: HandOff, row: Job, own: tuple[str, ...]) -> Iterator[Step]:
    workflow, frame = handoff.workflow_of(row.id), Frame(files.worker_graph(handoff, row), row.id)
    qa = workflow.qa_graph if row.lane == WORKER and workflow.calls_slot_graph(frame.graph) else None
    may_ask = requests.can_ask(handoff, row.id) and not handoff.slot.lists(row.id)
    if qa and may_ask and allows(handoff, frame, qa.name):
        yield Step("To queue it for QA", (handoff.actor.command("switch", qa.name, *own),))


# The commands that the active frame can run next


class Lack(Frozen):
    """The verdict that a frame should get next."""

    when: str  # when to hand over, as the opening of a sentence
    graph: str  # "" while it waits for one that it has asked
    is_needed: bool = False  # the job cannot end as done without it


def lack_of(handoff: HandOff, frame: Frame) -> Lack | None:
    """None if the work has passed, or if it is not the kind that others judge."""
    workflow, graph = handoff.workflow_of(frame.job), handoff.graph_of(frame)
    judges = [name for name in graph.suggests if workflow.is_judging(name)]
    can_end = any(verdicts.leads_to(handoff, frame, each) == DONE for each in graph.verdicts)
    if not judges or graph.in_slot or not (graph.delivers or can_end):
        return None
    if frame.job in handoff.slot.queue() or handoff.file(frame.job).queued:
        return Lack("", "")
    for each in verdicts.unmet(handoff, frame.job, DONE, requests.present(handoff, frame.job, ask=False)):
        if each.graph in judges:
            return Lack(_when(handoff, frame, each), each.graph, is_needed=True)
    # The ending would be accepted. But a judge that tries the work on a resource is worth asking, or else any one.
    heard = verdicts.latest(handoff, frame.job)
    unheard = [name for name in judges if name not in heard]
    worth = [name for name in unheard if workflow[name].holds] or (unheard if unheard == judges else [])
    return Lack("When the work is ready", worth[0]) if worth else None


def _when(handoff: HandOff, frame: Frame, lack: verdicts.Unmet) -> str:
    if lack.given is None:
        return "When the work is ready"
    status = quoted(lack.given.status, 40)
    if lack.given.status == lack.verdict or handoff.workflow_of(frame.job)[lack.graph].is_pass(lack.given.status):
        return f"The {status} of {lack.graph} was for an older commit. For the present one"
    return f"{lack.graph} said {status}. Once that is dealt with"


LEAVE_IT = "Stop here. The user finds the question in their inbox, and the work goes on once they have answered"


def interruption(handoff: HandOff, frame: Frame) -> tuple[Step, ...]:
    """What must happen before the active frame can go on, if anything."""
    if hops.has_lost(handoff, frame):
        why = f"{frame.graph} has lost {handoff.graph_of(frame).holds}. Stop using it, and queue for it again"
        return (Step(why, (handoff.command("qa", "next"),)),)
    if lap_caps.capped(handoff, frame.job):
        return tuple(at_cap(handoff, frame.job))
    queued = handoff.file(frame.job).queued
    return (_start(handoff, queued),) if queued and not hops.in_the_way(handoff, queued) else ()


def at_cap(handoff: HandOff, job: str) -> Iterator[Step]:
    graph = lap_caps.capped(handoff, job)
    if graph and is_launched():
        yield Step(LEAVE_IT, ())
    elif graph:
        why = f"Ask the user whether {job} may enter {graph} once more. Only they can allow it, at their own terminal"
        yield Step(why, (handoff.actor.replace(voice="").command("answer", job, "TEXT", "--allow"),))
        yield Step("If they give the job up", (handoff.command("job", "abort", job),))


def queued_steps(handoff: HandOff) -> Iterator[Step]:
    """For an empty stack. One `qa next` serves all the hops that wait, so only the most promising one is named."""
    if frames := [each for each in hops.awaiting_resources(handoff) if not hops.in_the_way(handoff, each)]:
        yield _start(handoff, min(frames, key=lambda frame: bool(_waits_for(handoff, frame))))


def _start(handoff: HandOff, frame: Frame) -> Step:
    why = f"Start the {frame.graph} of {frame.job}"
    if waits_for := _waits_for(handoff, frame):
        why = f"The {frame.graph} of {frame.job} waits for {waits_for}. To try again (--wait SECONDS waits)"
    if not handoff.workflow_of(frame.job).qa_graph:
        why += ". Despite its name, this serves every queue"
    return Step(why, (handoff.command("qa", "next"),))


def _waits_for(handoff: HandOff, frame: Frame) -> str | None:
    holding = claims.of_graph(handoff, frame.job, frame.graph).state()
    return holding.waits_for if holding else None


class Choices:
    """The hops of the active frame. One that would be refused gives way to what would allow it."""

    def __init__(self, handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> None:
        self._handoff, self._frame, self._own = handoff, frame, own
        self._workflow, self._graph = handoff.workflow_of(frame.job), handoff.graph_of(frame)
        self._offered: set[str] = set()  # the graphs that a printed switch leads to
        self._now = requests.present(handoff, frame.job, ask=False)
        self._is_cut_off = False  # whether some hop is out of reach, so that the others may only go round in a circle

    def verdicts(self, *, has_passed: bool = True) -> list[Step]:
        """Those that can be given come first, unless the graph's first verdict is one that needs something more."""
        ready, steps = [], []
        is_first_ready = False
        outcomes: dict[str, list[str]] = {}
        for verdict in self._graph.verdicts:
            target = verdicts.leads_to(self._handoff, self._frame, verdict)
            words = ("finish", self._graph.name, verdict)
            hop = "Later the job can end as done" if verdict == DONE else f"{verdict} {self._outcome(target)}"
            if instead := self._instead(hop, target, words, verdict):
                is_said = verdict == DONE and self._offers_all_for(target, verdict)
                steps += [each for each in instead if each.commands or not is_said]
            else:
                is_first_ready |= verdict == self._graph.verdicts[0]
                ready.append((not has_passed and target == DONE, self._command(*words)))
                outcomes.setdefault(self._outcome(target), []).append(verdict)
        if ready:
            commands = tuple(command for _, command in sorted(ready, key=lambda each: each[0]))
            needs_more = not is_first_ready and steps and steps[0].commands
            steps.insert(len(steps) if needs_more else 0, Step(self._when_to_finish(outcomes), commands))
        if self._is_cut_off or not (ready or self._offered):
            steps.append(self._giving_up())
        return steps

    def _offers_all_for(self, target: str, verdict: str) -> bool:
        return self._offered.issuperset(each.graph for each in self._unmet(target, verdict))

    def _when_to_finish(self, outcomes: dict[str, list[str]]) -> str:
        """`outcomes` has the verdicts that can be given, under what each leads to."""
        name, words = self._graph.name, [word for each in outcomes.values() for word in each]
        if words == [BLOCKED]:
            when = "Only if the work cannot be done"
        elif len(words) == 1:
            when = f"If the verdict of {name} is {words[0]}"
        else:
            when = f"When {name} has its verdict, run the one that is true"
        when += " (--body-file PATH adds the details)"
        if all(outcome.endswith(f" {each[0]}") or "returns" in outcome for outcome, each in outcomes.items()):
            return when
        return f"{when}. " + "; ".join(f"{' or '.join(each)} {outcome}" for outcome, each in outcomes.items())

    def _giving_up(self) -> Step:
        job = self._frame.job
        if self._handoff.actor.worker:
            return Step(f"If nothing here fits, stop, and tell the main thread, which can continue or abort {job}", ())
        return Step("To give the job up", (self._handoff.command("job", "abort", job),))

    def calls(self, names: list[str], why: str) -> list[Step]:
        ready, steps = [], []
        for name in names:
            if name not in self._offered:
                instead = self._instead(f"A call goes to {name}", name, ("switch", name))
                steps += instead
                ready += [] if instead else [name]
        if commands := tuple(self._command("switch", name) for name in ready if name not in self._offered):
            steps.insert(0, Step(why, commands))
        self._offered.update(ready)
        return steps

    def allows(self, name: str) -> bool:
        """Whether a call of this graph meets its requirements and its cap."""
        return not self._unmet(name) and self._has_lap(name)

    def _instead(self, hop: str, target: str, words: tuple[str, ...], verdict: str = "") -> list[Step]:
        """Nothing, if the hop would be allowed."""
        if target in (RETURN, BLOCKED):
            return []
        if missing := self._unmet(target, verdict):
            needs = " and ".join(f"{each.verdict} from {each.graph} ({each.why})" for each in missing)
            return self._getting(f"{hop}, which requires {needs}", [each.graph for each in missing])
        if target != DONE and not self._has_lap(target):
            return [self._past_cap(f"{hop}, which has no lap left", words)]
        return []

    def _getting(self, why: str, graphs: list[str]) -> list[Step]:
        """The switches that get the verdicts of `graphs`, or first those that they require in turn."""
        commands, notes = [], []
        for name in graphs:  # which grows
            if self._is_awaited(name):
                continue
            if not self._can_call(name):
                self._is_cut_off = True
                continue
            if missing := self._unmet(name):
                graphs += [each.graph for each in missing if each.graph not in graphs]
            elif not self._has_lap(name):
                notes.append(self._past_cap(f"{name} has no lap left", ("switch", name)))
            elif name not in self._offered:
                self._offered.add(name)
                commands.append(self._command("switch", name))
        return [Step(f"{why}. To get that first" if commands else why, tuple(commands)), *notes]

    def _is_awaited(self, name: str) -> bool:
        return self._workflow[name].is_qa and self._frame.job in self._handoff.slot.queue()

    def _can_call(self, name: str) -> bool:
        handoff = self._handoff
        if name == self._graph.name:
            return not launched_frame() and verdicts.may_be_handed_anew(handoff, self._frame, self._now)
        if self._now.is_lost or not requests.can_ask(handoff, self._frame.job):
            return False
        if handoff.actor.worker:  # which only parks its request, once
            return name not in handoff.file(self._frame.job).parked
        return not (handoff.frame_of(name) or handoff.no_room(self._workflow[name], self._graph.name))

    def _past_cap(self, why: str, words: tuple[str, ...]) -> Step:
        self._is_cut_off = True
        return Step(f"{why}. If it is needed, run {' '.join(words)}: that is refused, and asks the user", ())

    def _outcome(self, target: str) -> str:
        if target == RETURN:
            return f"returns to {self._frame.sender or 'its caller'}"
        return f"ends the job as {target}" if target in (DONE, BLOCKED) else f"leads to {target}"

    def _unmet(self, target: str, verdict: str = "") -> list[Unmet]:
        handoff, job = self._handoff, self._frame.job
        is_worker = handoff.actor.worker and target == DONE
        if is_worker and (verdicts.has_asked(handoff, job) or handoff.has_frame(job)):  # it does not end the job
            return []
        if target == DONE and verdicts.is_waived(handoff, job, self._now):
            return []
        giving = verdicts.verdict_of(handoff, self._frame, verdict, self._now) if verdict else None
        return verdicts.unmet(handoff, job, target, self._now, giving)

    def _has_lap(self, name: str) -> bool:
        return lap_caps.has_lap_left(self._handoff, self._frame.job, name)

    def _command(self, *words: str) -> str:
        issuer = self._handoff.actor if self._handoff.actor.worker else self._handoff
        return issuer.command(*words, *self._own)


def dead_run(handoff: HandOff) -> Iterator[Step]:
    state, run, holder = handoff.slot.condition(), handoff.run, handoff.slot.holder
    then = ", and start the next in line if it can run" if handoff.slot.queue() else ""
    clear = (handoff.command("qa", "next"),)
    if _frame_holds_qa(handoff):  # it goes on, or queues again, as with any other resource
        return
    if run and run.job != holder:
        yield Step(f"The {run.graph} frame of {run.job} has no slot. Clear it{then}", clear)
    elif state == EXPIRED and not waits.live_elsewhere(handoff):
        why = f"The QA of {holder} was left unfinished, and you take it over. Run this, then go on from where it stands"
        yield Step(why, (handoff.command("qa", "renew", holder, *claim_flags(handoff)),))
        yield Step(f"Or give that run up{then}", clear)
    elif state in slot.DEAD:
        yield Step(f"Clear the dead claim of {holder}{then}", clear)


def frameless_run(handoff: HandOff) -> Iterator[Step]:
    holder = handoff.slot.holder
    if holder and not (handoff.run or _frame_holds_qa(handoff)):
        why = f"{holder} runs QA with no frame. Only if that run is over"
        yield Step(why, (handoff.command("qa", "release", holder, *claim_flags(handoff)),))


def first_in_line(handoff: HandOff) -> Iterator[Step]:
    first = handoff.slot.queue()[0]
    if handoff.run or _queued_for_qa(handoff, first):
        return
    waits_for = waits.next_waits_for(handoff)
    if handoff.file(first).asked_at:
        commands = (handoff.command("qa", "claim", first), handoff.command("qa", "release", first))
        yield Step(
            f"{first} is first in line, with no frame. If it is yours, claim its turn or leave the queue", commands
        )
    elif waits_for is None:
        yield Step(_starting(handoff, first), (handoff.command("qa", "next"),))
    elif not handoff.active or handoff.workflow.calls_slot_graph(handoff.active.graph):
        yield Step(
            f"{first} waits for {waits_for}. To try again (--wait SECONDS waits)", (handoff.command("qa", "next"),)
        )


def _starting(handoff: HandOff, first: str) -> str:
    """`qa next` starts the first in line, which need not be the job that the caller is working on."""
    active = handoff.active
    if active is None or active.job == first:
        return f"Start the QA of {first}"
    if active.job in handoff.slot.queue():
        return f"{first} is ahead of {active.job} in the queue. Start the QA of {first}, and run that first"
    return f"If {active.job} can wait, start the QA of another job, {first}"


def claim_flags(handoff: HandOff) -> tuple[str, ...]:
    token = handoff.slot.token_of(handoff.slot.holder)
    return ("--claim", token) if token else ()


def _frame_holds_qa(handoff: HandOff) -> bool:
    """Whether the QA slot is the resource of a frame that does not follow the rules of the built-in qa."""
    graphs = (handoff.graph_of(frame) for frame in handoff.frames if frame.job == handoff.slot.holder)
    return any(graph.holds == QA_SLOT and not graph.is_qa for graph in graphs)


def _queued_for_qa(handoff: HandOff, job: str) -> bool:
    """Whether the job's place in the QA queue is for such a frame."""
    frame = handoff.file(job).queued
    return frame is not None and handoff.graph_of(frame).holds == QA_SLOT


def of_frame(handoff: HandOff, frame: Frame) -> Iterator[Step]:
    own = _own_flags(handoff, frame)
    if first := interruption(handoff, frame):
        yield from first
        return
    yield from _question(handoff, frame, own)
    yield from _left_for_frame(handoff, frame, own)
    turn = list(first_in_line(handoff)) if frame.job in handoff.slot.queue() else []
    yield from turn
    if not (turn and files.can_swap(handoff)):  # a job that only waits its turn has nothing to decide
        yield from _hops(handoff, frame, own)


def _hops(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> list[Step]:
    """The call that the frame lacks, its verdicts with the calls that they need, and then the other calls."""
    choices, lack = Choices(handoff, frame, own), None if handoff.run else lack_of(handoff, frame)
    names = _suggested(handoff, frame, lack)
    if handoff.run:
        steps, inside = choices.verdicts(), [handoff.workflow[name] for name in names if handoff.workflow[name].inside]
        return steps + [step for each in inside for step in choices.calls([each.name], each.purpose or "To hand over")]
    others = [name for name in names if not (lack and lack.graph == name)]
    is_due_later = any(name in each.requires for each in handoff.workflow.graphs.values() for name in others)
    plain = "To hand over" if is_due_later else "Optionally, hand over"
    lacked, opening = [], plain
    if lack and lack.graph in names:
        lacked = [lack.graph]
        opening = f"{lack.when}, hand it to {lack.graph}" + (", whose pass the job needs" if lack.is_needed else "")
    if names and not requests.can_ask(handoff, frame.job):
        asking = _without_subject(handoff, frame, lacked or names, opening)
        ending = choices.verdicts(has_passed=not lack)
        return _one_after_another(asking, ending) if lack else ending + asking
    steps = choices.calls(lacked, f"{opening} (--body-file PATH says what to look at)")
    steps = _one_after_another(steps, choices.verdicts(has_passed=not lack))
    return steps + choices.calls(others, plain)


def _suggested(handoff: HandOff, frame: Frame, lack: Lack | None) -> list[str]:
    """The suggested calls that have room on the stack and have not been asked for yet."""
    workflow, asked = handoff.workflow, set(handoff.file(frame.job).parked)
    if workflow.qa_graph and frame.job in (handoff.slot.holder, *handoff.slot.queue()):
        asked.add(workflow.qa_graph.name)
    suggested = handoff.graph_of(frame).suggests
    names = [name for name in suggested if not (name in asked or handoff.no_room(workflow[name], frame.graph))]
    if lack and lack.graph not in names:  # asking the others again would only go round in a circle
        heard = verdicts.latest(handoff, frame.job)
        return [name for name in names if not (name in heard and workflow[name].is_pass(heard[name].status))]
    return names


def _without_subject(handoff: HandOff, frame: Frame, names: list[str], opening: str) -> list[Step]:
    """A call has to name a PR or a branch, and the job has neither, so no command can be printed."""
    last, steps = results.latest_result(handoff, frame.job), []
    if last and last.get("origin") == "bus":
        again = claims.again(handoff, frame.job, frame.graph)
        steps.append(Step("No PR is known to test again. To give the job up", (again,)))
    switches = " or ".join(f"switch {name}" for name in names)
    return [*steps, Step(f"{opening}: run {switches} with --pr URL (or --branch NAME)", ())]


def _one_after_another(first: list[Step], then: list[Step]) -> list[Step]:
    """Programs take the first step's first command, so a step of words alone is joined to the one that follows."""
    if first and then and not first[-1].commands:
        return [*first[:-1], then[0].replace(why=f"{first[-1].why}. {then[0].why}"), *then[1:]]
    return first + then


def _own_flags(handoff: HandOff, frame: Frame) -> tuple[str, ...]:
    if frame.token:
        return ("--job", frame.job, "--claim", frame.token)
    if handoff.run and handoff.slot.holder == frame.job:
        return ("--job", frame.job, *claim_flags(handoff))
    return ("--job", frame.job)


def allows(handoff: HandOff, frame: Frame, called: str) -> bool:
    return Choices(handoff, frame, ()).allows(called)


def _question(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    state = handoff.states.read(frame.graph)
    if not (state and state.question):
        return
    if is_launched():
        yield Step(LEAVE_IT, ())
    else:
        why = f"Ask the user what {frame.graph} is waiting on (resume shows it). Then, with their words as TEXT"
        yield Step(why, (handoff.command("answer", frame.job, "TEXT"),))
    withdraw = handoff.command("state", frame.graph, *own, "--set", "waiting_user=")
    yield Step("Only if the question no longer needs an answer", (withdraw,))


def _left_for_frame(handoff: HandOff, frame: Frame, own: tuple[str, ...]) -> Iterator[Step]:
    file = handoff.file(frame.job)
    if file.unapplied and files.can_swap(handoff):
        yield Step("Take up this job's unapplied result", (handoff.command("job", "continue", frame.job),))
    for name in sorted(file.parked.intersection(handoff.graph_of(frame).calls)):
        called, allowed = handoff.workflow[name], allows(handoff, frame, name)
        if allowed and not handoff.no_room(called, frame.graph) and requests.can_ask(handoff, frame.job):
            yield Step(f"Send the parked {called.request}", (handoff.command("switch", name, *own),))
