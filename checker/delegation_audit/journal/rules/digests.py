"""Digests: results and kept prompts are the bytes that the journal recorded."""

from itertools import chain

from delegation_audit.journal.model.audit import Inspection
from delegation_audit.journal.model.finding import ERROR, WARNING, At, Rule, encode
from delegation_audit.journal.model.state import Delegation, End
from delegation_audit.journal.records import layout, limits
from delegation_audit.journal.records.digests import ATTRIBUTES_LINE, digest_of, has_digest, sha256, with_crlf, with_lf
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, FOLDER, KIND_CODES, Found, Place, is_inside, join, read

RESULT_DIGEST = Rule(
    "result-digest",
    "A result differs from its digest. A warning outside the plan folder, where a result is source and may move on.",
    "What reviewers read would not be what the delegate returned.",
    "result.json was edited after collection.",
    "do again what it lists. If a whitespace-fixing hook changed the file, exclude .dwp/ from that hook",
    repairable=True,
    sealable=True,
)
RESULT_MISSING = Rule(
    "result-missing",
    "A result that has a digest is gone, or is not a file. A warning outside the plan folder.",
    "The digest proves nothing without the file.",
    "result.json was deleted after collection.",
    "do again what it lists. In a tracked plan, see that no ignore rule leaves the file out",
    repairable=True,
    sealable=True,
)
RESULT_UNVERIFIED = Rule(
    "result-unverified",
    "A delegation completed with no result digest, or its result is reached through a link.",
    "Nothing ties the record to what came back.",
    "collect was run before the result was written.",
    "next time, collect with --result FILE",
    WARNING,
    sealable=True,
)
PROMPT_DIGEST = Rule(
    "prompt-digest",
    "prompt.md or prompt.txt in a delegation's folder does not match the launch's digest.",
    "Reviewers would read instructions that the delegate never got.",
    "The prompt was reworded after the launch.",
    "do again what it lists",
    repairable=True,
    sealable=True,
)
_OWN_FILES = frozenset([*layout.PROMPTS, layout.REQUEST, layout.RECEIPT])
_MOVED_ON = "nothing to do if the file is source that has moved on; a result in the delegation's folder stays checked"


def check_result(inspection: Inspection, delegation: Delegation) -> None:
    """Checks an ended delegation's result against its recorded digest."""
    end, name = delegation.end, f"delegation {delegation.id}"
    if end is None or end.state == "cancelled":
        return
    if end.result_path is None or end.result_digest is None:
        if end.state == "completed":
            inspection.report(
                RESULT_UNVERIFIED, inspection.replay.at(end.ordinal), f"{name} completed with no digest of its result"
            )
        return
    path, wanted = end.result_path, end.result_digest.removeprefix("sha256:")
    file = matching_result(inspection.place, end)
    if file is None:
        _report_result(
            inspection, inspection.replay.at(end.ordinal), f"the result of {name}, {clip(path)},", path, wanted
        )
        return
    inspection.digests += 1
    inspection.verified.add(delegation.id)
    if file.link:
        message = f"the result of {name}, {clip(path)}, matches its digest, but is behind a symbolic link"
        hint = "replace the link with a copy of the file"
        inspection.report(RESULT_UNVERIFIED, inspection.replay.at(end.ordinal), message, hint=hint, subject=file.path)


def matching_result(place: Place, end: End) -> Found | None:
    """The file that an end's `result_path` names and that has its digest, if there is one."""
    wanted = (end.result_digest or "").removeprefix("sha256:")
    if not end.result_path or not wanted:
        return None
    for file in place.cited(end.result_path):
        if has_digest(place, file, wanted):
            return file
    return None


def _report_result(inspection: Inspection, at: At, what: str, path: str, wanted: str) -> None:
    """Reports a result that is missing, or differs from its digest."""
    place, file = inspection.place, next(inspection.place.cited(path), None)
    inside = _belongs_in_plan(place, path, file)
    severity, hint = (ERROR, None) if inside else (WARNING, _MOVED_ON)
    if file is None or file.entry.kind != FILE:
        message = f"{what} is a {file.entry.kind}, not a file" if file else f"{what} is missing"
        subject = join(place.folder, path)
        inspection.report(RESULT_MISSING, at, message, severity=severity, hint=hint, subject=subject, absent=not file)
        return
    actual = digest_of(place, file)
    message = f"{what} has the digest {actual[:12]}, but {wanted[:12]} was recorded"
    if cause := _harmless_change(place, file, wanted):
        message, hint = f"{message}: {cause[0]}", cause[1]
    at = at._replace(content=at.content + encode(actual if inside else ""))
    inspection.report(RESULT_DIGEST, at, message, severity=severity, hint=hint, subject=file.path)


def _belongs_in_plan(place: Place, path: str, file: Found | None) -> bool:
    """Whether a result is one of the plan's own files, and not source in the root.

    The event does not say which folder the writer found the result in, so a missing one is placed by its name.
    """
    path = join(path)
    if is_inside(path, layout.DELEGATIONS) or is_inside(join(place.root, path), place.folder):
        return True
    if file:
        return path.partition("/")[0] in place.listing() and bool(place.follow(join(place.folder, path)))
    return is_inside(path, layout.RESULTS)


def _harmless_change(place: Place, file: Found, wanted: str) -> tuple[str, str] | None:
    """What a tool did to the file, and the way on, if undoing it gives the digest back."""
    files, entry = place.files, file.entry
    if files.size(entry) > limits.DOCUMENT:
        return None
    data = read(files, entry)
    if wanted in (sha256(with_lf([data])), sha256(with_crlf([data]))):
        hint = f"add `{ATTRIBUTES_LINE}` to .gitattributes, put the collected bytes back and `git add --renormalize` it"
        return "only its line endings differ, which git changes under core.autocrlf or text=auto", hint
    bare = data.rstrip()
    if any(sha256([bare, end]) == wanted for end in (b"", b"\n", b"\n\n", b"\n\n\n", b" \n", b"\r\n", b" ")):
        hint = "exclude .dwp/ from end-of-file-fixer and trailing-whitespace, and run `delegation-audit repair PLAN`"
        return "only the space at its end differs, as after a whitespace-fixing hook", hint
    return None


def own_files(place: Place, delegation: Delegation) -> dict[str, Found]:
    """The files of a delegation's folder that have rules of their own."""
    path = f"{place.folder}/{delegation.folder}"
    entry = place.listing(layout.DELEGATIONS).get(delegation.id)
    if entry is None:
        return {}
    if entry.kind != FOLDER and (folder := place.follow(path)):
        path = folder.path
    names = sorted(_OWN_FILES.intersection(place.files.listing(path)))
    return {name: file for name in names if (file := place.follow(f"{path}/{name}"))}


def check_prompts(inspection: Inspection, delegation: Delegation, folder: dict[str, Found]) -> list[Found]:
    """Checks the kept prompts against the launch's digest, and returns those that match."""
    matching = []
    for name in layout.PROMPTS:
        if name not in folder or delegation.prompt_digest is None:
            continue
        file, wanted = folder[name], delegation.prompt_digest.removeprefix("sha256:")
        if is_prompt(inspection.place, file, delegation):
            inspection.digests += 1
            matching.append(file)
            continue
        if file.entry.kind == FILE:
            actual = digest_of(inspection.place, file)
            how = f"has the digest {actual[:12]}"
        else:
            actual, how = KIND_CODES[file.entry.kind], f"is a {file.entry.kind}"
        launch = inspection.replay.at(delegation.ordinal)
        at = launch._replace(content=launch.content + encode(name + actual))
        message = f"{delegation.folder}/{name} {how}, but {delegation.id} was launched with {wanted[:12]}"
        inspection.report(PROMPT_DIGEST, at, message, subject=f"{inspection.place.folder}/{delegation.folder}/{name}")
    return matching


def is_prompt(place: Place, file: Found, delegation: Delegation) -> bool:
    """Whether a file is the launch's prompt. Its line endings and final newline may have changed when it was saved."""
    if file.entry.kind != FILE or delegation.prompt_digest is None:
        return False
    wanted = delegation.prompt_digest.removeprefix("sha256:")
    if has_digest(place, file, wanted):
        return True
    if place.files.size(file.entry) > limits.DOCUMENT:
        return False
    data = read(place.files, file.entry)
    bare = data.removesuffix(b"\n").removesuffix(b"\r")
    forms = chain.from_iterable(([text], with_lf([text]), with_crlf([text])) for text in (bare, bare + b"\n"))
    return any(sha256(form) == wanted for form in forms)
