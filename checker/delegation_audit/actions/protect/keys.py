"""Whether a key that signed something is still good. The time of signing is only the signer's own word."""

from delegation_audit.system.lock import utc

_WAYS_TO_END = ("valid-before", "cert-authority")


def signing_time(seconds: float) -> str:
    """As ssh-keygen takes a time."""
    return utc(seconds, "%Y%m%d%H%M%SZ")


def may_expire(signers: tuple[str, ...]) -> bool:
    """Only then is it worth verifying a signature a second time, for the present."""
    return any(option in line.lower() for line in signers for option in _WAYS_TO_END)
