"""This clone's own requests: one for each local branch, which a newer one replaces.

The clone remembers a request by a small file in the git directory, which is named for its key and holds its branch.
"""

import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.actions.requests.stops import Stop, digest_of
from delegation_audit.errors import Refused
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.rules.approvals import line_digest
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import requests
from delegation_audit.protect.records.requests import Posted
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import delete_refs, push_commits, remote_refs
from delegation_audit.system.writing import write_whole
from delegation_audit.trust.check_refusals import listed
from delegation_audit.trust.formats.land_request import MOST_SIGNOFFS, Decline, LandRequest, SentSignOff
from delegation_audit.trust.formats.statement import UNSIGNED
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Delivery

_FOLDER, _SHOWN = "delegation-audit/requests", "delegation-audit/shown"


class Asking(NamedTuple):
    """What became of a question for a person."""

    lines: list[str]
    way_on: str  # what the agent may do now


def own_branches(repo: Repo) -> dict[str, str]:
    """By key, the branch of each request that this clone has sent and has not seen go."""
    folder, branches = f"{repo.common_dir}/{_FOLDER}", {}
    for key in os.listdir(folder) if os.path.isdir(folder) else ():
        with suppress(FileNotFoundError), open(f"{folder}/{key}", "rb") as file:
            branches[key] = os.fsdecode(file.read())
    return branches


def forget_request(repo: Repo, key: str) -> None:
    for folder in (_FOLDER, _SHOWN):
        with suppress(FileNotFoundError):
            os.unlink(f"{repo.common_dir}/{folder}/{key}")


class OwnRequest:
    """The request that this clone has, or could have, on a remote for one branch."""

    def __init__(self, repo: Repo, remote: str, branch: str | None = None) -> None:
        """With no `branch`, the one that is checked out."""
        self._repo, self._remote = repo, remote
        self.branch = branch or repo.branch.removeprefix("refs/heads/") or f"HEAD in {repo.top}"
        known = sorted(key for key, name in own_branches(repo).items() if name == self.branch)
        self._is_known = bool(known)
        self.key = known[0] if known else os.urandom(8).hex()

    @property
    def prefix(self) -> str:
        """How the request's ref starts."""
        return requests.FOLDER + self.key

    def current(self, approval_days: int, refs: Mapping[str, str] | None = None) -> Posted | None:
        """The request as the remote has it now, or had it when it gave some `refs`."""
        if not self._is_known:
            return None
        refs = remote_refs(self._repo, self._remote, requests.FOLDER) if refs is None else refs
        posted = requests.fetch(self._repo, self._remote, refs, approval_days, [self.key]).posted
        return posted[-1] if posted else None

    def draft(self, ref: str, commit: str) -> LandRequest:
        """A request of this branch, dated now, that asks for nothing in particular yet."""
        return LandRequest(self.key, signing_time(time.time()), ref, commit)

    def send(self, request: LandRequest, earlier: Posted | None, lease: str | None = None) -> tuple[Posted, list[str]]:
        """Pushes a request in place of the `earlier` one, whose no it keeps. Returns it, and any refusal.

        With a `lease`, the same push moves the request's branch, so that no witness sees one without the other.
        """
        repo, request = self._repo, request._replace(declined=earlier.request.declined if earlier else None)
        posted = Posted(request, requests.commit_for(repo, request))
        write_whole(f"{repo.common_dir}/{_FOLDER}/{self.key}", [os.fsencode(self.branch)], repo.common_dir)
        self._is_known = True
        # The push hook would refuse the plan on disk for the very sign-off that is asked about.
        options = ["--no-verify"] if request.signoffs else []
        tips = {posted.ref: f"+{posted.tip}"}
        if lease and request.branch:
            tips[request.branch.ref] = request.commit
            options += ["--atomic", lease]
        refusal = push_commits(repo, self._remote, tips, *options)
        if earlier and earlier.ref != posted.ref and not refusal:
            delete_refs(repo, self._remote, [earlier.ref])
        return posted, refusal

    def is_news(self, replied: Posted) -> bool:
        """Whether the agent has yet to be shown a reply of the witness. From now on it has been."""
        path = f"{self._repo.common_dir}/{_SHOWN}/{self.key}"
        with suppress(FileNotFoundError), open(path, "rb") as file:
            if file.read() == replied.tip.encode():
                return False
        write_whole(path, [replied.tip.encode()], self._repo.common_dir)
        return True

    def hold_back(self, earlier: Posted) -> None:
        """Keeps a request from landing, since it would spend its tasks without the branch's later work.

        It is deleted, unless it carries a no or the remote allows no deletion.
        """
        with suppress(Refused):
            if earlier.request.declined is None and self.withdraw():
                return
        if earlier.request.lands:
            requests.reply(self._repo, self._remote, earlier, earlier.request._replace(lands=False))

    def withdraw(self) -> bool:
        """Deletes the request, and returns whether there was one."""
        refs = remote_refs(self._repo, self._remote, self.prefix) if self._is_known else {}
        had_one = bool(refs)
        while not delete_refs(self._repo, self._remote, refs):
            # A reply that arrives meanwhile moves the ref, and git then refuses the deletion.
            tried, refs = refs, remote_refs(self._repo, self._remote, self.prefix)
            if refs == tried:
                raise Refused(
                    f"{self._remote} does not let {min(refs)} be deleted: ask its administrator to allow that"
                )
        forget_request(self._repo, self.key)
        return had_one


def already_asks(earlier: Posted | None, request: LandRequest) -> bool:
    """Whether a request that was sent asks for all that a new one would."""
    if earlier is None:
        return False
    sent = earlier.request
    is_same = (sent.ref, sent.commit, sent.signoffs) == (request.ref, request.commit, request.signoffs)
    has_same_copy = not request.lands or sent.branch == request.branch
    return is_same and has_same_copy and sent.lands >= request.lands and sent.about_tests >= request.about_tests


def ask_a_person(own: OwnRequest, stop: Stop, request: LandRequest, has_queue: bool = False) -> Asking:
    """Puts a change into the inbox, unless it is there or a person has said no to the same question."""
    signoffs, again = request.signoffs, f"run `delegation-audit {'land' if request.lands else 'submit'}` again"
    earlier = own.current(stop.judgement.policy.approval_days)
    declined = earlier.request.declined if earlier else None
    if earlier and declined and declined.about == digest_of(stop, signoffs):
        if earlier.request.commit != request.commit:
            own.hold_back(earlier)
        way_on = f"change the branch as that says, and {again}. To drop it, run `delegation-audit land --cancel`"
        return Asking([said_no(declined)], way_on)
    lines = [f"before this branch changed, {said_no(declined)}"] if declined else []
    if earlier and earlier.request.commit == request.commit:
        request = request._replace(ran_on=earlier.request.ran_on, log=earlier.request.log)
    if not already_asks(earlier, request) and (refusal := own.send(request, earlier)[1]):
        way_on = "nobody was asked, since the request was refused: mend what that says, or tell a person"
        return Asking([*lines, *refusal], way_on)
    lines += [
        f"the sign-off at seq {signoff.event['seq']} waits, with this commit, for a person to sign it"
        for signoff in signoffs
    ]
    lines += [f"asked about {listed(question.paths)}: {question.why}" for question in stop.questions if not signoffs]
    after = "it will land once they sign" if has_queue and not signoffs else f"after a yes, {again}"
    way_on = (
        "a person has been asked, and finds it with `delegation-audit approve`. "
        f"Meanwhile you may work on another branch. `delegation-audit status` shows the answer; {after}"
    )
    return Asking(lines, way_on)


def said_no(declined: Decline) -> str:
    return f"a person said no (unsigned, in the name of {declined.by}): {declined.reason}"


def signoffs_to_send(judgement: Judgement, deliveries: Iterable[Delivery]) -> tuple[list[SentSignOff], list[str]]:
    """The unsigned sign-offs of some tasks whose plan is published, and why any cannot be sent."""
    signoffs, problems = [], []
    for delivery in deliveries:
        if delivery.gap is not Gap.SIGNOFF or not judgement.checkpoints_of(delivery.grant.plan):
            continue
        from delegation_audit.system.leaks.search import LeakSearch  # deferred: it loads the secret detectors

        replay = judgement.copy_of(delivery).replay
        for ordinal in _waiting(replay, delivery):
            line = replay.at(ordinal).content.partition(b"\n")[0]
            if any(LeakSearch().scan([line])):
                repair = f"`delegation-audit repair {shlex.quote(replay.place.name)} --secrets`"
                what = f"the sign-off at seq {replay.at(ordinal).seq}"
                problems.append(
                    f"{what} may hold a credential, so it was not sent. Run {repair}, and record it again without"
                )
            else:
                signoffs.append(SentSignOff(checkpoint_refs.tail_of(replay.place), line.decode()))
    return list(dict.fromkeys(signoffs))[:MOST_SIGNOFFS], list(dict.fromkeys(problems))


def _waiting(replay: Replay, delivery: Delivery) -> Iterator[int]:
    """The ordinal of the last sign-off of each criterion that lacks a signature."""
    signoffs = delivery.grant.plan.progress[delivery.contract.id, delivery.task.id].signoffs
    ordinals = {line_digest(replay, ordinal): ordinal for ordinal in replay.state.tasks.signoffs}
    for result in delivery.criteria:
        if result.outcome == UNSIGNED:
            yield max(ordinals[digest] for digest in signoffs[result.criterion])
