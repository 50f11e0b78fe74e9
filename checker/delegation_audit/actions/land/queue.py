"""The queue of `witness serve`: it takes requests in the order in which it saw them, runs them, and lands them.

Requests that wait together are merged and run together, if they share no path and no task, and rest on no person. A
batch that fails is halved, so only a request that fails alone is refused. The server judges each push like any other.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import judge_in_clone, sources_in_clone
from delegation_audit.actions.land.due import Due, as_it_is_now, has_lost_its_branch, still_wanted
from delegation_audit.actions.land.merging import merge_onto
from delegation_audit.actions.land.running import Runner, Say
from delegation_audit.actions.land.server_copy import delete_if_landed
from delegation_audit.actions.land.workplace import REMOTE, Workplace
from delegation_audit.actions.requests.stops import Stop, candidate_of, judge_candidate
from delegation_audit.errors import describe
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.explaining import Waits, is_for_the_witness, next_step
from delegation_audit.protect.records import board, requests
from delegation_audit.protect.records.board import Board
from delegation_audit.protect.records.requests import Posted
from delegation_audit.store.plans.cache import Cache
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import delete_refs, push_commits, remote_refs
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.land_request import LandRequest

_LARGEST_BATCH, _BOARD_SECONDS, _MOST_REFUSALS = 32, 3600, 2
_MISSING_BOARD_SECONDS = 60  # between posts of a board that the server does not take, or that someone deletes
_WHY = {Waits.FOR_PERSON: "it waits for a person", Waits.REFUSED: "it lacks more than the witness"}
_MOST_REQUESTS = 2000  # more than the inbox reads, since those that rest cost little


class Look(NamedTuple):
    """The server, as it was just fetched."""

    repo: Repo
    listed: Mapping[str, str]  # all its refs
    policy: Policy
    tips: Mapping[str, str]  # of its branches


class _Entry(NamedTuple):
    """A request that the witness can move on."""

    posted: Posted
    stop: Stop

    @property
    def request(self) -> LandRequest:
        return self.posted.request

    @property
    def claims(self) -> set[object]:
        """Its paths and its tasks."""
        tasks = (delivery.name for delivery in self.stop.judgement.account.requirement.deliveries)
        return {*self.stop.judgement.update.changes, *(("task", name) for name in tasks)}

    @property
    def may_share_a_run(self) -> bool:
        requirement = self.stop.judgement.account.requirement
        is_plain = not (requirement.signed or requirement.committers)
        return self.request.lands and self.stop.waits is Waits.FOR_WITNESS and is_plain


def _name_of(request: LandRequest) -> str:
    """What a request is known by, whatever replies it gets."""
    return f"{request.name}-{request.commit}"


class Queue:
    """What the witness remembers of the requests. A restart forgets only what saves work."""

    def __init__(self, workplace: Workplace, runner: Runner, say: Say) -> None:
        self._workplace, self._runner, self._say = workplace, runner, say
        self._resting: set[tuple[str, str]] = set()  # a request's name, with the base if it rests only while that stays
        self._halves: list[set[str]] = []  # of batches that have failed, the next first
        self._refusals = Counter[str]()  # by ref, how many requests in a row it could not push, for no rule of ours
        self._pausing: set[str] = set()  # the refs to which it tries no push for now
        self._left_to_land: set[str] = set()  # the names of the requests that it could not push
        self._board: tuple[Board, float] | None = None  # the last that was posted, and when

    def look_again(self, at_pushing: bool = False) -> None:
        """Has every request judged again, since a plan or a signature may have arrived."""
        self._resting.clear()
        if at_pushing:
            self._pausing.clear()
            self._left_to_land.clear()

    def _pushes(self, request: LandRequest) -> bool:
        """Whether the witness is to land a request. It takes two refusals in a row to mean that it may not push."""
        may_push = request.ref not in self._pausing and _name_of(request) not in self._left_to_land
        return request.lands and may_push

    def step(self, look: Look) -> bool:
        """Runs or lands what comes next, and returns whether there was any."""
        entries = list(self._entries(look))
        if not entries:
            return False
        ready = [entry for entry in entries if entry.stop.waits is Waits.READY]
        batch = ready[:1] or self._next_batch(entries)
        ref = batch[0].request.ref
        merged = base = commit_named(look.repo, look.tips[ref])
        for entry in batch:
            request = entry.request
            commit = commit_named(look.repo, request.commit)
            step = merge_onto(look.repo, merged, commit, request.branch.ref if request.branch else commit.id[:12])
            if step is None:
                self._give_up(look, batch, ["it does not merge cleanly"])
                return True
            merged = step
        if ready or self._is_ready(look, batch, base, merged):
            self._land(look, batch, merged, [])
        else:
            self._run(look, batch, entries, merged)
        return True

    def show(self, repo: Repo, listed: Mapping[str, str], shown: Board) -> None:
        """Posts the board, unless the server has the same and that is fresh."""
        shown, last = shown._replace(pushes=not any(self._refusals.values())), self._board
        fresh_for = _BOARD_SECONDS if requests.BOARD in listed else _MISSING_BOARD_SECONDS
        if last and last[0] == shown and time.monotonic() < last[1] + fresh_for:
            return
        self._board = shown, time.monotonic()
        self._say(board.post(repo, REMOTE, shown))

    # Which come next

    def _entries(self, look: Look) -> Iterator[_Entry]:
        """The requests that are ready or lack only a run, in order. It deletes those that have landed or lapsed."""
        repo, listed, policy, tips = look
        found = requests.fetch(repo, REMOTE, listed, policy.approval_days, most=_MOST_REQUESTS)
        by_name = {_name_of(posted.request): posted for posted in found.posted}
        self._resting = {rest for rest in self._resting if rest[0] in by_name}
        context, spent = Context(repo, policy, Cache()), list(found.expired)
        for name in self._workplace.in_order_of_arrival(list(by_name)):
            request = by_name[name].request
            base = tips.get(request.ref)
            if base is None or request.signoffs or not policy.protects(request.ref):
                continue
            if repo.reaches([base], request.commit):
                spent.append(by_name[name].ref)
                _delete_branches(look, [request], base)
                continue
            if has_lost_its_branch(request, listed):
                spent.append(by_name[name].ref)
                continue
            is_resting = not self._resting.isdisjoint([(name, ""), (name, base)])
            if not is_resting and (entry := self._entry(look, context, by_name[name])):
                yield entry
        delete_refs(repo, REMOTE, spent)

    def _entry(self, look: Look, context: Context, posted: Posted) -> _Entry | None:
        """A request as an entry, or None once it has been put to rest. A `land` that waits for it is then woken."""
        repo, request, merges = look.repo, posted.request, Merges(look.repo)
        base = look.tips[request.ref]
        try:
            tip, commit = commit_named(repo, base), commit_named(repo, request.commit)
            candidate = candidate_of(merges, request.ref, tip, commit, request.ran_on)
            stop = judge_candidate(merges, context.auditor, sources_in_clone(context, request.ref), candidate)
            why = _WHY.get(stop.waits, "") if stop else "it does not merge cleanly"
        except Exception as error:
            stop, why = None, f"it cannot be judged: {describe(error)[0]}"
        if requests.is_overtaken(repo, request, look.tips.get(request.branch.ref) if request.branch else None):
            why = "its branch has gained a commit on the server"
        elif stop and stop.waits is Waits.READY:
            if self._pushes(request) and stop.judgement.update.changes:
                return _Entry(posted, stop)
            self._resting.add((_name_of(request), base))
            return None
        elif stop and _needs_a_run(request, stop, self._pushes(request)):
            return _Entry(posted, stop)
        # The ref's next move may bring a prerequisite or a policy, but no answer and no other result.
        may_thaw = stop is not None and stop.waits is Waits.REFUSED and not stop.witnessed.account.failures
        self._resting.add((_name_of(request), base if may_thaw else ""))
        if request.lands and request.ran_on is None and request.log != (why,):
            self._reply(look, posted, [why], base if stop is None else None)
        return None

    def _next_batch(self, entries: Sequence[_Entry]) -> list[_Entry]:
        """The next half of a batch that failed, or else the oldest entry with all that can share its run."""
        while self._halves:
            half = self._halves.pop(0)
            if left := [entry for entry in entries if _name_of(entry.request) in half]:
                entries = left
                break
        first, *others = entries
        batch, claimed = [first], first.claims
        for entry in others if first.may_share_a_run and self._pushes(first.request) else ():
            if entry.may_share_a_run and entry.request.ref == first.request.ref and claimed.isdisjoint(entry.claims):
                batch.append(entry)
            claimed |= entry.claims  # so that none overtakes an older one with which it has something in common
        return batch[:_LARGEST_BATCH]

    # Running and landing

    def _is_ready(self, look: Look, batch: Sequence[_Entry], base: Commit, merged: Commit) -> bool:
        """Whether a batch has its statement already, as after a restart."""
        if len(batch) == 1:
            return False
        judgement = judge_in_clone(Context(look.repo, look.policy, Cache()), batch[0].request.ref, base, merged)
        return judgement is not None and next_step(judgement)[0] is Waits.READY

    def _run(self, look: Look, batch: Sequence[_Entry], entries: Sequence[_Entry], merged: Commit) -> None:
        """Runs a batch, and lands it if it passes."""
        first, keys = batch[0].request, [entry.request.key for entry in batch]
        name = f"request {keys[0][:8]}" + f" and {len(keys) - 1} more" * (len(keys) > 1)
        due = Due(name, first.ref, merged.id, look.tips[first.ref], [entry.posted for entry in batch])
        shown = Board(keys, [entry.request.key for entry in entries if entry.request.key not in keys])
        ran = self._runner.run(look.repo, due, look.policy, lambda repo: self.show(repo, look.listed, shown))
        if ran.is_dropped:  # those that are left go first, and without any newcomer that might be dropped again
            self._halves.insert(0, {_name_of(entry.request) for entry in batch})
            return
        if len(batch) == 1:
            self._workplace.note_run(first.commit, due.base)
        if ran.passed and self._pushes(first):
            self._land(look, batch, merged, ran.lines)
        else:
            self._give_up(look, batch, ran.lines or ["nothing was run, since a witness is not all that it lacks"])

    def _land(self, look: Look, batch: Sequence[_Entry], merged: Commit, log: Sequence[str]) -> None:
        """Pushes a batch and deletes its requests in one step, so that a request that was cancelled does not land."""
        repo, ref = look.repo, batch[0].request.ref
        listed = remote_refs(repo, REMOTE, "refs/")
        now = (still_wanted(repo, entry.posted, listed, look.policy) for entry in batch)
        current = {posted.ref: posted.tip for posted in now if posted and posted.request.lands}
        if len(current) < len(batch):
            return
        leases = (f"--force-with-lease={name}:{tip}" for name, tip in current.items())
        tips = {ref: merged.id} | dict.fromkeys(current, "")
        refusal = push_commits(repo, REMOTE, tips, "--no-verify", "--atomic", *leases)
        if not refusal:
            self._refusals[ref] = 0
            self._say(
                [f"request {entry.request.key[:8]}: landed {entry.request.commit[:12]} on {ref}" for entry in batch]
            )
            _delete_branches(look, [entry.request for entry in batch], merged.id)
        elif (current | {ref: look.tips[ref]}).items() <= remote_refs(repo, REMOTE, "refs/").items():
            self._say([*refusal, f"could not push to {ref}"])
            if len(batch) == 1 and not any("error[" in line for line in refusal):
                self._refusals[ref] += 1
                self._left_to_land.add(_name_of(batch[0].request))
                if self._refusals[ref] >= _MOST_REFUSALS:
                    self._pausing.add(ref)
            self._give_up(look, batch, [*log, *refusal])

    def _give_up(self, look: Look, batch: Sequence[_Entry], lines: Sequence[str]) -> None:
        """Halves a batch. A request that was alone gets the lines as its reply."""
        names = [_name_of(entry.request) for entry in batch]
        if len(batch) > 1:
            self._halves[:0] = [set(names[: len(names) // 2]), set(names[len(names) // 2 :])]
            return
        self._resting.add((names[0], ""))
        self._reply(look, batch[0].posted, lines, look.tips[batch[0].request.ref])

    def _reply(self, look: Look, posted: Posted, lines: Sequence[str], ran_on: str | None) -> None:
        listed = remote_refs(look.repo, REMOTE, requests.FOLDER)
        if current := as_it_is_now(look.repo, posted, listed, look.policy):
            replied = current.request._replace(log=self._runner.as_reply(lines), ran_on=ran_on)
            self._say(requests.reply(look.repo, REMOTE, current, replied))


def _delete_branches(look: Look, landed: Sequence[LandRequest], tip: str) -> None:
    copies = (request.branch for request in landed if request.branch and request.branch.tip == request.commit)
    own = [copy for copy in copies if copy.ref in look.tips and not look.policy.protects(copy.ref)]
    delete_if_landed(look.repo, REMOTE, own, tip)


def _needs_a_run(request: LandRequest, stop: Stop, pushes: bool) -> bool:
    """Whether a request is to be run: it is new, or a person has answered what its last run asked.

    A new one is run even after a failure. One whose run gave no statement waits for the agent, and so does one
    that the witness would not push.
    """
    if request.ran_on is None:
        has_failed = bool(stop.judgement.account.failures) and is_for_the_witness(stop.judgement)
        return stop.waits is Waits.FOR_WITNESS or (has_failed and request.lands and request.log is None)
    return pushes and stop.waits is Waits.FOR_WITNESS and stop.witnessed.account.has_statement
