"""Waivers and adoptions, in words."""

from delegation_audit.store.plans.outcome import Exemption


def describe(one: Exemption) -> str:
    who = f"by {one.by or 'someone who is not on record'}" + f" at {one.at}" * bool(one.at)
    what = f"{', '.join(one.rules) or 'its changes'}" + f" in {one.plan}" * bool(one.plan)
    if one.fingerprint is None:
        return f"adopted: {what} at seq {one.seq}, {who}"
    return f"waived: {what} ({one.fingerprint}), {who}{f', until {one.until}' * bool(one.until)}: {one.reason}"
