"""Where a policy is read from. Which one applies is the caller's business: a change never judges itself."""

import os

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.files import FILE, Files, Place, read
from delegation_audit.journal.records.policy import POLICY_FILE, SERVER_POLICY_FILE, Policy, Waiver, parse_policy
from delegation_audit.journal.rules.catalog import RULES
from delegation_audit.store.policy import removed_keys
from delegation_audit.store.policy.default_branch import default_branch
from delegation_audit.system.disk import Disk
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.lock import folder_lock
from delegation_audit.system.writing import replace_file


def bytes_of(path: str) -> bytes:
    """No more of them than it takes to refuse the file."""
    with open(path, "rb") as file:
        return file.read(limits.DOCUMENT + 1)


def from_bytes(data: bytes, origin: str) -> Policy:
    return parse_policy(data, origin, RULES)


def from_file(path: str) -> Policy:
    return from_bytes(bytes_of(path), path)


def from_tree(files: Files, where: str) -> Policy:
    found = Place(files, "").follow(POLICY_FILE)
    if found is None:
        return Policy()
    origin = f"{POLICY_FILE} {where}"
    if found.entry.kind != FILE:
        raise CannotCheck(f"the policy {origin} is a {found.entry.kind}, not a file in the repository")
    try:
        return parse_policy(read(files, found.entry), origin, RULES)
    except limits.LimitExceeded as error:
        raise CannotCheck(f"the policy {origin} {error}") from None


def on_disk(folder: str) -> Policy:
    return from_tree(Disk(folder), "on disk")


def at_head(repo: Repo) -> Policy:
    try:
        return from_tree(repo.tree(repo.head), "at HEAD")
    except CannotCheck as error:
        raise CannotCheck(f"{error}. Mend it, and commit it by itself") from None


def of_server(repo: Repo) -> Policy:
    """Less the keys that were removed on the default branch."""
    path = f"{repo.common_dir}/{SERVER_POLICY_FILE}"
    policy = from_file(path) if os.path.lexists(path) else Policy()
    if policy.protect and (branch := default_branch(repo)).tip and policy.protects(branch.ref):
        return removed_keys.at_tip(repo, branch.tip).applied_to(policy)
    return policy


def of_repository(repo: Repo) -> Policy:
    return on_disk(repo.top) if repo.has_work_tree else of_server(repo)


def add_waiver(path: str, fingerprint: str, waiver: Waiver) -> None:
    path = os.path.realpath(path)
    with folder_lock(os.path.dirname(path)):
        replace_file(path, _with_waiver(path, fingerprint, waiver))


def _with_waiver(path: str, fingerprint: str, waiver: Waiver) -> bytes:
    """Keeps the file's comments, layout and line endings."""
    import tomlkit

    before = ""
    if os.path.exists(path):
        from_file(path)
        with open(path, encoding="utf-8-sig", newline="") as file:
            before = file.read()
    document = tomlkit.parse(before.replace("\r\n", "\n").removesuffix("\n") + "\n" if before else "")
    waivers = document.setdefault("waivers", tomlkit.aot())
    fields = {name: value for name, value in waiver._asdict().items() if value is not None}
    same = [entry for entry in waivers if entry["fingerprint"].lower() == fingerprint]
    for entry in same:
        entry.pop("until", None)
        entry.update(fields)
    if not same:
        waivers.append({"fingerprint": fingerprint, **fields})
    after = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in before else "\n").encode()
    parse_policy(after, "with this waiver", RULES)
    return after
