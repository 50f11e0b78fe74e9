"""Times, as our records spell them."""

import time


def utc(seconds: float, form: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return time.strftime(form, time.gmtime(seconds))


def utc_day(seconds: float) -> str:
    return utc(seconds, "%Y-%m-%d")


def signing_time(seconds: float) -> str:
    """A time as ssh-keygen takes it."""
    return utc(seconds, "%Y%m%d%H%M%SZ")
