"""Taking secrets out of a plan: out of what is not yet published, or for a person, out of all of it.

The checkpoint's ref goes back first, so a run that is cut off is finished by running it again.
"""

from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.actions.context import PlanContext
from delegation_audit.actions.recover.aside import Aside, dropped, lines_of
from delegation_audit.actions.recover.repair import Repair
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.model.audit import Secret
from delegation_audit.journal.model.signatures import approval_files
from delegation_audit.journal.records import journal, layout
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import Place, is_inside
from delegation_audit.journal.rules.briefs import SECRET_IN_RECORD, is_contract
from delegation_audit.journal.rules.history import HISTORY_REWRITTEN
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.adoptions import adoptions
from delegation_audit.store.checkpoints.checkpoint_refs import PURGED, Checkpoint
from delegation_audit.store.checkpoints.keep import Kept, by_plan, contents, files_of
from delegation_audit.store.checkpoints.unsent_secrets import UnsentSecrets
from delegation_audit.store.checkpoints.write import is_read_only, write_checkpoints
from delegation_audit.store.plans import lock
from delegation_audit.store.plans.auditor import Assessment, Auditor
from delegation_audit.store.plans.find import afresh, disk_of, path_of
from delegation_audit.store.plans.target import Named
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import FETCHED, RefView, move_refs
from delegation_audit.system.git.repo import Repo, identity
from delegation_audit.system.git.transfer import default_remote

_Found = dict[str, list[Secret]]  # by path


class Masked(NamedTuple):
    """A plan after its secrets were taken out, with the files that changed and the events that were dropped."""

    assessed: Assessment  # as the plan now stands
    ref: str
    aside: Aside
    changed: list[str]  # the files that were masked, or set aside whole
    dropped: list[Json]


def mask_unpublished(named: Named) -> Masked:
    """Masks what `publish` would refuse, and puts one checkpoint in place of those that are not published.

    No event is ever edited. One that holds a secret, or the digest of a file that does, is set aside with the rest.
    """
    plan = _PlanOnDisk(named)
    repo, place = plan.repo, plan.place
    with lock.locked(path_of(place)):
        own, published = plan.kept().own, _published(repo, place)
        base = repo.merge_base(own.commit, published.commit) if own and published else None
        search = UnsentSecrets(repo, published)
        found = plan.secrets(search)
        if not found and not (own and any(search.in_history(own))):
            return plan.checkpointed([], [])
        _refuse_to_lose(plan, own, base)
        before, old_lines = plan.assessed(), lines_of(afresh(place))
        plan.go_back(own, base)
        changed = plan.mask(search, {path: found[path] for path in found if not plan.is_journal(path)})
        repair = Repair(plan.auditor, place, next(iter(plan.kept().baselines()), None), plan.aside)
        if first := _first_event_among(afresh(place), found):
            repair.cut_from(first)
        known = {finding.fingerprint for finding in before.audit.findings}
        if any(error.fingerprint not in known for error in plan.assessed().graded.errors):
            repair.run()
        gone = dropped(old_lines, lines_of(afresh(place)))
        return plan.checkpointed(changed, [_masked_event(search, event) for event in gone])


def purge(named: Named) -> Masked:
    """Masks every secret, published or not, and starts the checkpoints anew.

    The faults that masking makes are adopted.
    """
    plan = _PlanOnDisk(named)
    with lock.locked(path_of(plan.place)):
        search = UnsentSecrets(plan.repo, None)
        found, own, published = plan.secrets(search), plan.kept().own, _published(plan.repo, plan.place)
        _refuse_if_behind(plan, published)
        if not found and not any(any(search.in_history(copy)) for copy in (own, published) if copy):
            raise Refused(f"nothing was purged: no secret was found in {plan.place.name}. Is LEAKED_SECRET exported?")
        plan.go_back(own, None)
        changed = plan.mask(search, found)
        kept, assessed = plan.kept(), plan.assessed()
        draft = kept.draft(assessed, adopt=True)
        if draft is None:
            raise CannotCheck(f"{plan.place.label} has no records to checkpoint")
        write_checkpoints(plan.repo, [draft._replace(message=f"{draft.message}\n{PURGED}{identity(plan.repo)}")])
        return Masked(assessed, kept.ref, plan.aside, changed, [])


class _PlanOnDisk:
    """An ignored plan on disk, read afresh at each step."""

    def __init__(self, named: Named) -> None:
        if named.repo is None or named.tracked:
            raise CannotCheck("this is for a plan that git ignores. If commits hold a secret, ask a person")
        if is_read_only(named.repo):
            raise CannotCheck("git's directory is read-only here, so run this outside the sandbox")
        self.repo, self.place = named.repo, named.place
        self.auditor: Auditor = PlanContext(self.repo, choice.on_disk(named.top)).auditor
        self.aside = Aside(self.repo, disk_of(self.place).location, self.place.name, self.place.root).resume()

    def kept(self) -> Kept:
        return Kept(self.repo, afresh(self.place), by_plan(checkpoint_refs.list_checkpoints(self.repo)))

    def assessed(self) -> Assessment:
        kept = self.kept()
        return self.auditor.assess(afresh(self.place), kept.baselines() if kept.own else [])

    def is_journal(self, path: str) -> bool:
        return bool(layout.journal_files([path.removeprefix(self.place.folder + "/")]))

    def secrets(self, search: UnsentSecrets) -> _Found:
        """The secrets in the files that a checkpoint would hold.

        Raises Refused if such a file is not ours to change.
        """
        place = afresh(self.place)
        files = files_of(contents(self.auditor.replay(place)))
        found = {path: secrets for path in files if (secrets := list(search.in_file(path, place.files, files[path])))}
        for path, secrets in found.items():
            where = f"nothing was changed: {place.shown(path)}:{secrets[0].line} holds what looks like a credential"
            if not is_inside(path, place.folder):
                raise Refused(f"{where}, and is no file of the plan. Take it out of that file, and run this again")
            if is_contract(place.name, path):
                raise Refused(f"{where}, and a contract cannot change. Start a new plan without it, or ask a person")
        return found

    def go_back(self, own: Checkpoint | None, commit: str | None) -> None:
        """Moves the plan's checkpoint back to `commit`, or deletes it for None. Its history is set aside first."""
        if own and own.commit != commit:
            self.aside.keep_history(self.repo, own)
            move_refs(self.repo, [(own.ref, commit, own.commit)], "Take secrets out")

    def mask(self, search: UnsentSecrets, found: _Found) -> list[str]:
        """Masks the secrets in these files, and returns their paths as shown.

        A prompt has its digest on record, and need not be kept. So it is set aside whole.
        """
        place = afresh(self.place)
        prompts = [path for path in found if _is_prompt(place, path)]
        files = {path: _masked_file(search, place, path) for path in found if path not in prompts}
        self.aside.change(files, f"{path_of(place)}/{layout.LOCK}", removing=prompts)
        return [place.shown(path) for path in found]

    def checkpointed(self, changed: list[str], events: list[Json]) -> Masked:
        kept, assessed = self.kept(), self.assessed()
        if not assessed.graded.errors:
            write_checkpoints(self.repo, list(filter(None, [kept.draft(assessed)])))
        return Masked(assessed, kept.ref, self.aside, changed, events)


def _published(repo: Repo, place: Place) -> Checkpoint | None:
    """The plan's published checkpoint as last fetched: from the default remote, or else from any."""
    remote, tail = default_remote(repo), checkpoint_refs.tail_of(place)
    views = [*([RefView.of_remote(repo, remote)] if remote else []), RefView(repo, (f"{FETCHED}*/",))]
    copies = (copy for view in views for copy in checkpoint_refs.checkpoints_of(view, [place.name]))
    return next((copy for copy in copies if copy.tail == tail), None)


def _refuse_if_behind(plan: _PlanOnDisk, published: Checkpoint | None) -> None:
    """Raises Refused if the published checkpoint has events or signatures that this copy lacks: a purge replaces it."""
    ours, theirs = afresh(plan.place), checkpoint_refs.open_checkpoint(plan.repo, published) if published else None
    if theirs is None:
        return
    if len(lines_of(ours)) < len(lines_of(theirs)) or approval_files(theirs).keys() - approval_files(ours).keys():
        raise Refused(
            f"nothing was purged: the published {ours.name} has records that this copy lacks. "
            "Bring them in with `delegation-audit restore PLAN --from REMOTE`, and run this again"
        )


def _refuse_to_lose(plan: _PlanOnDisk, own: Checkpoint | None, base: str | None) -> None:
    """Raises Refused if dropping the unpublished checkpoints would hide a rewrite, or lose a person's adoption."""
    errors = plan.assessed().graded.errors
    if any(error.rule == HISTORY_REWRITTEN.name for error in errors):
        raise Refused(f"nothing was changed: run `delegation-audit repair {plan.place.name}` first, then this again")
    if own:
        shared = list(adoptions(plan.repo, [own._replace(commit=base)] if base else []))
        if len(list(adoptions(plan.repo, [own]))) > len(shared):
            raise Refused(f"nothing was changed: an adoption that is not published would go, so {SECRET_IN_RECORD.ask}")


def _is_prompt(place: Place, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return name in layout.PROMPTS and folder.rpartition("/")[0] == f"{place.folder}/{layout.DELEGATIONS}"


def _masked_file(search: UnsentSecrets, place: Place, path: str) -> Iterator[bytes]:
    file = place.follow(path)
    assert file is not None
    yield b"\n".join(search.search.masked(b"".join(place.files.chunks(file.entry)).split(b"\n")))


def _first_event_among(place: Place, found: _Found) -> int | None:
    """The ordinal of the first event that holds a secret."""
    lines = {(path, secret.line) for path, secrets in found.items() for secret in secrets}
    events = enumerate(journal.numbered(place), 1)
    return next((ordinal for ordinal, (name, line, _) in events if (f"{place.folder}/{name}", line) in lines), None)


def _masked_event(search: UnsentSecrets, event: Json) -> Json:
    """An event with the secrets in its text fields masked, so that it can be shown."""
    texts = {name: value for name, value in event.items() if isinstance(value, str)}
    return event | {name: "\n".join(search.search.masked_excerpt(text.split("\n"))) for name, text in texts.items()}
