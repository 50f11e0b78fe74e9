"""The lines of `doctor` about keys and policies that protect nothing."""

from collections.abc import Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect.landings import notes, recorder
from delegation_audit.setup.active import DoctorLine, server_hook
from delegation_audit.store.policy import choice, hazards, key_hazards
from delegation_audit.store.policy.default_branch import default_branch_of_server
from delegation_audit.store.policy.server_policy import own_policy
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.system.git.repo import Repo

_REMOTES, _HEADS = "refs/remotes/", "refs/heads/"


def on_server(repo: Repo) -> Iterator[DoctorLine]:
    refs, own = repo.refs(), own_policy(repo)
    branch = default_branch_of_server(repo, refs)
    for hazard in hazards.of_server(repo, own, branch, hazards.shown_refs(refs)):
        yield DoctorLine("Hazards", hazard.text, hazard.fix)
    yield from _pgp_keys(choice.of_server(repo))


def recording(repo: Repo) -> Iterator[DoctorLine]:
    """The lines on the post-receive hook and the landings that wait. The hook matters only where a ref is protected."""
    line, own = server_hook(repo, "post-receive"), own_policy(repo)
    waiting = [note for ref, noted in notes.by_ref(repo).items() for note in recorder.landed(repo, ref, noted)]
    tip = default_branch_of_server(repo).tip
    protects = own.policy.protect or (tip and PolicyTimeline(repo, tip).last_sound().protect)
    if line.fix and (protects or waiting):
        yield DoctorLine("Hooks", f"{line.text}, so landings are not recorded", hazards.NOT_RECORDING.fix)
        return
    yield line._replace(fix=None)
    if waiting:
        yield DoctorLine(
            "Hooks", f"the landings of {count(len(waiting), 'update')} wait", "run `delegation-audit record`"
        )


def in_clone(repo: Repo, policy: Policy) -> Iterator[DoctorLine]:
    """The hazards of a clone's policy. A remote's branch counts under the name that it has there."""
    refs = {_name_there(ref) for ref in hazards.shown_refs(repo.refs())} - {f"{_HEADS}HEAD"}
    default = repo.target_of(f"{_REMOTES}origin/HEAD")
    usual = (ref for ref in (f"{_HEADS}main", f"{_HEADS}master") if ref in refs)
    for hazard in hazards.of_policy(policy, sorted(refs), _name_there(default or next(usual, repo.branch))):
        yield DoctorLine("Hazards", hazard.text, hazard.fix)
    yield from _pgp_keys(policy)


def _pgp_keys(policy: Policy) -> Iterator[DoctorLine]:
    try:
        for problem in key_hazards.refused_by_gpg(policy):
            yield DoctorLine("Hazards", problem, "for a person: correct that entry of the policy, or take it out")
    except CannotCheck as error:
        yield DoctorLine("Hazards", str(error), "until then, no commit with such a signature can be checked here")


def _name_there(ref: str) -> str:
    return _HEADS + ref.removeprefix(_REMOTES).partition("/")[2] if ref.startswith(_REMOTES) else ref
