"""A policy's signer lines, from how people write them to ssh-keygen's allowed_signers format.

ssh-keygen passes over a line that it cannot use without a word. So a line with one meaning is respelled for it, and
any other gets its cause.
"""

import binascii
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.roles import is_pgp_fingerprint

# How many length-prefixed fields follow a key's type. See RFC 4253, and OpenSSH's PROTOCOL.u2f.
_FIELDS = {
    "ssh-ed25519": 1,
    "ssh-rsa": 2,
    "ssh-dss": 4,
    "ecdsa-sha2-nistp256": 2,
    "ecdsa-sha2-nistp384": 2,
    "ecdsa-sha2-nistp521": 2,
    "sk-ssh-ed25519@openssh.com": 2,
    "sk-ecdsa-sha2-nistp256@openssh.com": 3,
}
_CERTIFICATE = "-cert-v01@openssh.com"
_AFTER_A_CERTIFIED_KEY = (8, 4, None, None, 8, 8, None, None, None, None, None)  # sizes; None: length-prefixed
_TYPE_ALIASES = {"rsa-sha2-256": "ssh-rsa", "rsa-sha2-512": "ssh-rsa"}
_TYPOGRAPHY = {0x200B: None, 0x2060: None, 0xFEFF: None, 0x201C: '"', 0x201D: '"'}
_KEY = re.compile(r"(?<!\S)(?:key::)?(AAAA[A-Za-z0-9+/]{12}\S*)")
_TYPE = re.compile(r"(?:ssh|ecdsa|sk|rsa)-", re.IGNORECASE)
_WORD = re.compile(r'(?:[^\s"]++|"[^"]*+")++')
_OPTION = re.compile(r'(?:[^\s,"]++|"[^"]*+")++')
_OPTION_START = re.compile(r"(?:cert-authority(?:,|\Z)|(?:namespaces|valid-after|valid-before)=)", re.IGNORECASE)
_ADDRESSED = re.compile(r"\w[^<>]*+<([^\s<>]++)>")
_LIKE_AN_OPTION = re.compile(r'[a-z]++[-_][a-z_-]++\Z|[^="@]*+[="@]')
_TIME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:[T ]?(\d\d):?(\d\d)(?::?(\d\d))?)?(?:Z|UTC)?", re.ASCII | re.IGNORECASE)
_MOST_WORDS = 64  # before the key


class Signer(NamedTuple):
    """One signer line of a policy, as it was read."""

    line: str  # as ssh-keygen takes it; with a problem, as it was written
    name: str = ""
    key: str | None = None  # in base64 with no padding; None for a comment, or if no key can be made out
    problem: str | None = None  # completes "the line ..."


def read_signer(entry: str, namespace: str = "") -> Signer:
    """Reads one signer line of a policy. `namespace` is the one in which this signer's role signs."""
    text = entry.translate(_TYPOGRAPHY).strip()
    if "BEGIN PGP" in text and not text.startswith("#") and not _KEY.search(text):
        return Signer(entry, problem="has an OpenPGP key, which belongs in protect.pgp_committers")
    if "\n" in text or "\r" in text:
        return Signer(entry, problem="has a line break inside it: give each key an entry of its own, on one line")
    if text.startswith("#"):
        return Signer(text)
    match = _KEY.search(text)
    if match is None:
        return Signer(text, problem=_why_no_key(text))
    key, comment = match[1].rstrip("="), text[match.end() :].strip()
    try:
        kind = _type_of(key)
        name, options = _name_and_options(_without_type(text[: match.start()], kind), namespace)
        if _KEY.search(comment):
            raise ValueError("has a second key, which is read as a comment: give each key an entry of its own")
    except ValueError as error:
        return Signer(text, text.split(maxsplit=1)[0], key, str(error))
    line = " ".join(filter(None, [name, options, kind, _padded(key), comment]))
    return Signer(line, name.strip('"'), key)


def may_be_hardware(signer: Signer) -> bool:
    """Whether a usable line has a hardware key, or an authority, which may vouch for one."""
    head = signer.line.partition(f" {signer.key}")[0]
    return head.rpartition(" ")[2].startswith("sk-") or re.search(r"[ ,]cert-authority[ ,]", head) is not None


def key_line(key: str) -> str:
    """The type and the padded base64 of a whole key, as its .pub file has them."""
    return f"{_type_of(key)} {_padded(key)}"


def plain_key(key: str) -> str:
    """The key that a whole certificate is for, in the same spelling. Any other key is returned as it is."""
    kind = _type_of(key)
    if not kind.endswith(_CERTIFICATE):
        return key
    kind = kind.removesuffix(_CERTIFICATE)
    if kind not in _FIELDS:
        kind += "@openssh.com"
    blob, ends = binascii.a2b_base64(_padded(key)), [0]
    for _ in range(2 + _FIELDS[kind]):  # the type and a nonce come first
        ends.append(ends[-1] + 4 + int.from_bytes(blob[ends[-1] : ends[-1] + 4]))
    plain = len(kind).to_bytes(4) + kind.encode() + blob[ends[2] : ends[-1]]
    return binascii.b2a_base64(plain, newline=False).decode().rstrip("=")


def _why_no_key(text: str) -> str:
    if "PRIVATE KEY" in text:
        return "has a private key: list the public one, from the .pub file"
    if "SHA256:" in text or "MD5:" in text:
        return "has a key's fingerprint, not the key: paste the line of its .pub file"
    return "has no SSH public key: paste the line of the key's .pub file"


def _padded(key: str) -> str:
    return key + "=" * (-len(key) % 4)


def _type_of(key: str) -> str:
    """The type that the key itself names. Raises ValueError unless the key is whole."""
    damaged = ValueError("has a key that is cut short or damaged: paste it again from its .pub file")
    try:
        blob = binascii.a2b_base64(_padded(key), strict_mode=True)
    except ValueError:
        raise damaged from None
    end = 4 + int.from_bytes(blob[:4])
    kind = blob[4:end].decode(errors="replace")
    plain = kind.removesuffix(_CERTIFICATE)
    count = _FIELDS.get(plain) or _FIELDS.get(f"{plain}@openssh.com")
    if count is None:
        raise damaged if end > len(blob) else ValueError(f"has a key of the unknown type {clip(kind, 40)!r}")
    sizes: list[int | None] = [None] * count
    if plain != kind:
        sizes = [None, *sizes, *_AFTER_A_CERTIFIED_KEY]
    for size in sizes:
        end += size or 4 + int.from_bytes(blob[end : end + 4])
    if end != len(blob) or binascii.b2a_base64(blob, newline=False).decode() != _padded(key):
        raise damaged
    return kind


def _without_type(head: str, kind: str) -> str:
    """What stands before the key's type, which may be left out."""
    *before, last = head.rsplit(maxsplit=1) or [""]
    written = last.removeprefix("key::").lower()
    if _TYPE_ALIASES.get(written, written) == kind:
        return "".join(before)
    if written in _FIELDS or (before and _TYPE.match(written)):
        raise ValueError(f"calls its key {clip(written, 40)}, but the key is {kind}")
    return head


def _name_and_options(head: str, namespace: str) -> tuple[str, str]:
    if head.count('"') % 2:
        raise ValueError("has a quotation mark that is never closed")
    if len(head.split(maxsplit=_MOST_WORDS)) > _MOST_WORDS:
        raise ValueError(f"has more than {_MOST_WORDS} words before its key")
    words = _WORD.findall(head)
    start = next((index for index, word in enumerate(words) if _OPTION_START.match(word)), len(words))
    options = _options(" ".join(words[start:]), namespace)
    if not words[:start] and "cert-authority" in options:
        raise ValueError("names nobody for whom that certificate authority may vouch")
    return _name(words[:start]), ",".join(f'{key}="{value}"' if value else key for key, value in options.items())


def _name(words: list[str]) -> str:
    """The principal that the words before a line's options stand for.

    A line pasted from a `.pub` file has none, and is called `signer`.
    """
    whole = " ".join(words)
    if len(words) <= 1:
        names = whole.strip('"').split(",")
        if words and all(not name or name.startswith("!") for name in names):
            raise ValueError("has a name that matches nobody")
        return whole or "signer"
    if addressed := _ADDRESSED.fullmatch(whole.replace('"', "")):
        return addressed[1]
    if all("@" in word and '"' not in word for word in words):
        return ",".join(word.strip(",") for word in words)
    # A misspelt option must not become part of the name, or the key would count without it.
    if odd := next((word for word in words[1:] if _LIKE_AN_OPTION.match(word)), None):
        raise ValueError(f"has {clip(odd, 40)!r} after its name, which is no option of ssh-keygen's")
    if not whole[0].isalnum() or "@" in whole or '"' in whole:
        raise ValueError(f"has {clip(whole, 60)!r} where one name belongs")
    return f'"{whole}"'


def _options(text: str, namespace: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for match in _OPTION.finditer(text):
        key, _, value = match[0].partition("=")
        key, value = key.lower(), value.replace('"', "")
        if key in options:
            raise ValueError(f"gives the option {key} twice")
        if key in ("valid-after", "valid-before"):
            options[key] = _time(key, value)
        elif (key == "namespaces" and value) or match[0].lower() == "cert-authority":
            options[key] = value
        else:
            raise ValueError(f"has {clip(match[0], 40)!r} after its name, which is no option of ssh-keygen's")
    if options.get("valid-after", "0").ljust(14, "0") >= options.get("valid-before", "9" * 14).ljust(14, "0"):
        raise ValueError("is never valid: its valid-before is not later than its valid-after")
    if namespace and not _allows(options.get("namespaces", "*"), namespace):
        raise ValueError(f"is limited to namespaces other than {namespace}, in which this role signs")
    return options


def _time(option: str, value: str) -> str:
    """The digits of a valid-after or valid-before time. Raises ValueError.

    We run ssh-keygen in UTC, so a closing Z, which it knows only from 9.1, can go.
    """
    from datetime import datetime  # few lines have a time, and a hook that reads none does not pay for it

    match = _TIME.fullmatch(value)
    digits = "".join(match.groups("")) if match else ""
    try:
        if datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S") > datetime(1970, 1, 1):
            return digits
    except ValueError:
        pass
    raise ValueError(f'has {option}={clip(value, 40)!r}, which is not a time in UTC, as in "20300131"')


def _allows(patterns: str, namespace: str) -> bool:
    """Whether the patterns of a `namespaces` option take in a namespace."""
    matching = [pattern for pattern in patterns.split(",") if _matches(pattern.removeprefix("!"), namespace)]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _matches(pattern: str, namespace: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return pattern == namespace
    return "[" not in pattern and len(pattern) <= 2 * len(namespace) + 1 and fnmatchcase(namespace, pattern)


def read_revoked(entry: str) -> str:
    """An entry of `revoked_keys`, as an OpenPGP fingerprint or an SSH key's base64. A certificate revokes its key.

    Raises ValueError, with words that complete "the line ...".
    """
    digits = "".join(entry.split()).upper().removeprefix("0X")
    if is_pgp_fingerprint(digits):
        return digits
    if "BEGIN PGP" in entry or re.fullmatch("[0-9A-F]+", digits):
        raise ValueError("is no whole OpenPGP fingerprint: paste the one that `gpg --fingerprint` shows")
    signer = read_signer(entry)
    if signer.problem or signer.key is None:
        raise ValueError(signer.problem or "is a comment, and revokes nothing")
    return plain_key(signer.key)
