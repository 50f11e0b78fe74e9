"""Whether a name says that its value is secret, and whether a value could be a secret."""

import re
from functools import lru_cache

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDINGS = ("password", "passwd", "passphrase", "secret", "token", "apikey", "credential", "credentials")
_AFTER_ANOTHER_WORD = {"pass", "pw", "pat"}
_SECRET_KEYS = {"api", "access", "secret", "private", "signing", "encryption", "master", "account", "auth", "app"}
_PUBLIC_KEYS = {"public", "pub", "publishable", "gpg", "cache", "config", "primary", "idempotency", "partition", "site"}
# A name that ends so is about a secret, and does not hold one.
_ABOUT = re.compile(
    "file|path|dir|url|uri|endpoint|id|arn|name|user|username|type|length|len|size|count|limit|ttl|timeout|expiry|"
    "seconds|days|header|prefix|field|env|var|command|cmd|helper|provider|backend|store|enabled|required|policy|"
    "pattern|regex|mode|version|algorithm|method|source|prompt|error"
)
_STAND_IN_WORDS = re.compile(
    "pass|password|passwd|secret|token|key|api|access|my|your|the|some|here|test|testing|example|dummy|fake|sample|"
    "placeholder|changeme|change|me|redacted|masked|hidden|filtered|none|null|nil|undefined|unset|not|set|empty|true|"
    "false|required|missing|invalid|string|postgres|mysql|root|admin|guest|user|foo|bar|x+"
)
_REFERENCE = re.compile(r"\$[({]|\$[A-Za-z_][A-Za-z_]*$|\$[A-Z0-9_]+$|[<{\[(]|%[(s]|%\w+%$|\.\.\.$|\*\*\*")
_PATH = re.compile(r"(?:~|\.{0,2})/[a-z0-9_.-]+(?:/|$)|[A-Z]:\\|[\w./-]+\.[a-z]{1,4}(?::\d+)*:?$|\w+://")
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]|[a-z_]\w*(?:\.[a-z_]+\d?)+$|0x[0-9a-f]+$|\d{4}-\d\d-\d\d")
_PHRASE = re.compile(r"(?:[A-Za-z]++\d{0,3}+[_. -])++[A-Za-z]*+\d{0,3}$")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, field, header or flag of that name holds a secret.

    In capitals, as variables are written, the telling word may stand anywhere. Otherwise it has to be the last.
    """
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or _ABOUT.fullmatch(words[-1]) or name in ("PWD", "OLDPWD"):
        return False
    if words[-1] in ("auth", "pwd") or (words[-1] in _AFTER_ANOTHER_WORD and len(words) > 1):
        return True
    if words[-1] == "key" and len(words) > 1:
        return words[-2] in _SECRET_KEYS or (name.isupper() and _PUBLIC_KEYS.isdisjoint(words))
    telling = words if name.isupper() else words[-1:]
    return any(word.endswith(_ENDINGS) for word in telling) or words[-3:] == ["secret", "key", "base"]


def could_be_secret(value: str) -> bool:
    """Whether a value is long enough, and is no stand-in, mask, reference or path."""
    if len(value) < 6 or len(set(value)) < 2 or _REFERENCE.match(value) or _PATH.match(value):
        return False
    words = re.split(r"[_ -]", value.lower())
    return not all(_STAND_IN_WORDS.fullmatch(word) for word in words)


def looks_generated(value: str) -> bool:
    """Whether a value could be a secret even where prose or source code may stand: it mixes letters with more."""
    is_mixed = re.search("[A-Za-z]", value) and re.search(r"[0-9]|[!@#%^&+]\w", value)
    return bool(is_mixed) and could_be_secret(value) and not _CODE.match(value) and not _is_phrase(value)


def _is_phrase(value: str) -> bool:
    """Whether a value is a few words, such as `test_login_2`. Four or more with a digit may be a passphrase."""
    return " " in value or bool(_PHRASE.match(value) and ("_" in value or value.count("-") < 3))
