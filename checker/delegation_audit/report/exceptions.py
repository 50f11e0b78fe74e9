"""Waivers and adoptions, in words."""

from delegation_audit.store.plans.outcome import GrantedException


def describe(exception: GrantedException) -> str:
    who = f"by {exception.by or 'someone who is not on record'}"
    if exception.at:
        who += f" at {exception.at}"
    what = ", ".join(exception.rules) or "its changes"
    if exception.plan:
        what += f" in {exception.plan}"
    if exception.fingerprint is None:
        return f"adopted: {what} at seq {exception.seq}, {who}"
    until = f", until {exception.until}" if exception.until else ""
    return f"waived: {what} ({exception.fingerprint}), {who}{until}: {exception.reason}"
