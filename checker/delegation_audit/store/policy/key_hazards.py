"""Listed keys that count for nobody, or for anybody."""

import re
from collections.abc import Iterator

from delegation_audit.journal.records.pgp_keys import PgpKey
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.policy_file import could_count
from delegation_audit.journal.records.roles import COMMITTER, PEOPLE
from delegation_audit.journal.records.signers import may_be_hardware, read_signer

_GITHUB_WEB_FLOW = ("5DE3E0509C47EA3CF04A42D34AEE18F83AFDEB23", "968479A1AFF927E37D1A566BB5690EEEBB952194")
# A host that a team runs has a key of its own, which only its name gives away. A user's private address is no host's.
_HOSTS = {
    "GitHub": r"(?:^|<)noreply@github\.com\b|^github(?: enterprise)?\s*(?:[(<]|$)|\bweb-flow\b",
    "GitLab": r"(?:^|<)(?:noreply@gitlab\.|gitlab@)|^gitlab\s*(?:[(<]|$)",
    "Gitea": r"(?:^|<)(?:gitea|teabot)@|^gitea\s*(?:[(<]|$)",
    "Forgejo": r"(?:^|<)(?:forgejo@|noreply@codeberg\.org\b)|^(?:forgejo|codeberg)\s*(?:[(<]|$)",
}


def hosts_keys(policy: Policy) -> Iterator[str]:
    """A sentence for each committer's key that seems to be a host's own."""
    if policy.protect is None:
        return
    revoked = policy.protect.revoked_fingerprints
    hosts = [(key.name, _host_of(key)) for key in policy.pgp_committers if key.fingerprint not in revoked]
    signers = map(read_signer, policy.lines_of(COMMITTER))
    hosts += [(signer.name, _host_named(signer.name)) for signer in signers if could_count(policy.protect, signer)]
    for name, host in dict.fromkeys(hosts):
        if host:
            yield (
                f"the committer {name} seems to be {host}'s own key, which signs for anyone who can use that host's "
                "API: an agent with a token can land anything"
            )


def _host_of(key: PgpKey) -> str | None:
    if key.fingerprint in _GITHUB_WEB_FLOW:
        return "GitHub"
    return next(filter(None, map(_host_named, key.user_ids)), None)


def _host_named(name: str) -> str | None:
    return next((host for host, pattern in _HOSTS.items() if re.search(pattern, name.lower())), None)


def without_touch(policy: Policy) -> Iterator[str]:
    """A sentence for each person's key that can never show a touch, if the policy requires one."""
    if policy.protect is None or not policy.protect.require_touch:
        return
    for role in PEOPLE:
        for signer in map(read_signer, policy.lines_of(role)):
            if signer.key and not signer.problem and not may_be_hardware(signer):
                yield f"require_touch is on, so {signer.name} cannot sign as {role.name}: that is no hardware key"
    for key in policy.pgp_committers:
        yield f"require_touch is on, so {key.name} cannot sign as committer: an OpenPGP signature shows no touch"


def refused_by_gpg(policy: Policy) -> Iterator[str]:
    """A sentence for each OpenPGP key that can never verify. It runs gpg, so a push does not ask."""
    if not policy.pgp_committers:
        return
    from delegation_audit.system import gpg  # deferred: a push never runs this

    signing = gpg.signing_grips(policy.pgp_committers)
    for key in policy.pgp_committers:
        if not key.revoked and signing.keys().isdisjoint(key.fingerprints):
            yield (
                f"the key of {key.name} in protect.pgp_committers, {key.fingerprint}, "
                "is damaged or has no part that may sign: export it again"
            )
