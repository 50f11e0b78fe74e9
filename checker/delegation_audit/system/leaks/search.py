"""One search that finds and masks all three kinds of secret.

Those are the known forms of `secrets.py`, the printed forms of `forms.py`, and the values of our own variables.
"""

import base64
import hashlib
import json
import os
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate
from urllib.parse import quote

from delegation_audit.journal.model.audit import Secret
from delegation_audit.system import secrets
from delegation_audit.system.leaks.forms import SecretSpan, printed_secrets
from delegation_audit.system.leaks.names import could_be_secret, is_secret_name

MASK = b"***"
_COLOUR = re.compile(rb"(?:\x1b|\\u001[bB]|\\x1b|\\033)(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")
_WORD = re.compile(rb"""[^\s"'`\\,]{16,}""")
_KEY_STARTS = re.compile(
    rb"-{0,5}BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY.*?(?:END [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z -]*|$)|PuTTY-User-Key.*"
)
_KEY_ENDS = re.compile(rb"END [A-Z0-9 ]{0,20}PRIVATE KEY|Private-MAC")
_KEY_LINE = re.compile(rb"[A-Za-z0-9+/=]{16,}")
_LONGEST_KEY = 200  # lines
SHORTEST = 8  # bytes. A shorter value would be found in any log, by chance
_SHORTEST_PART = 16
_URL_PASSWORD = re.compile(r"[\w+:]+://[^/:@]*:([^/]+)@")


def _plain(text: bytes) -> bytes:
    """The text without colour codes, and without the NULs that UTF-16 puts between letters."""
    return _COLOUR.sub(
        b"", text.replace(b"\0", b"") if text.count(b"\0") * 3 > len(text) else text.replace(b"\0", b" ")
    )


def _mark(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def marks_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """The mark of each line: the digest by which a secret in that line would be known."""
    return (_mark(line) for _, lines in secrets.batches(chunks) for line in lines)


class LeakSearch:
    """Finds and masks secrets. What it finds depends on this process's environment.

    The values of `variables` are secret whatever their names. What also stands in the text `public` is no secret.
    """

    def __init__(self, variables: Collection[str] = (), public: bytes = b"") -> None:
        self._values = own_values(variables)
        self._public: set[bytes] = set()  # `_spans` leaves these out, so there are none while it finds them
        self._public = {public[start:end] for start, end, _ in self._spans(public)}

    def scan(self, chunks: Iterable[bytes], seen: set[int] | None = None) -> Iterator[Secret]:
        """Finds secrets, at most one to a line. Lines in `seen` are skipped, and new ones added to it."""
        seen = set() if seen is None else seen
        for first, lines in secrets.batches(chunks):
            new = {}
            for number, line in enumerate(lines, first):
                if (key := hash(line)) not in seen:
                    seen.add(key)
                    new[number] = line
            for number, kind in sorted(self._kinds(new).items()):
                yield Secret(number, kind, _mark(new[number]))

    def _kinds(self, lines: dict[int, bytes]) -> dict[int, str]:
        """The kind of secret in each line that has one, keyed by the line's number."""
        text = b"\n".join(lines.values())
        if b"\0" in text or _COLOUR.search(text):
            lines = {number: _plain(line) for number, line in lines.items()}
            text = b"\n".join(lines.values())
        kinds = {}
        if spans := list(self._spans(text)):
            numbers, ends = list(lines), list(accumulate(len(line) + 1 for line in lines.values()))
            kinds = {numbers[bisect_right(ends, span.start)]: span.kind for span in spans}
        long_enough = {number: line for number, line in lines.items() if len(line) >= 16}
        return kinds | {found.line: found.kind for found in (secrets.secrets_among(long_enough) if long_enough else ())}

    def _spans(self, text: bytes) -> Iterator[SecretSpan]:
        """Where the text has a printed form of a secret, or the value of one of our variables."""
        spans = list(printed_secrets(text))
        for value, name in self._values.items():
            kind = f"Value of the variable {name}"
            spans += [SecretSpan(at, at + len(value), kind) for at in _places(text, value)]
            if b"..." in text:  # as where pytest shortens a long repr
                cut = (piece for piece in _pieces(text, value) if _touches_dots(text, *piece))
                spans += [SecretSpan(start, end, kind) for start, end in cut]
        return (span for span in spans if text[span.start : span.end] not in self._public)

    def masked(self, lines: Sequence[bytes]) -> list[bytes]:
        """The lines with a mask in place of each secret. A line that changes also loses its colour codes."""
        done = _without_private_keys(lines)
        for at in self._kinds(dict(enumerate(done))):
            done[at] = _with_masks(plain := _plain(done[at]), self._spans(plain))
        # A detector of known forms does not say where it matched, so it is asked about each word.
        for at in self._kinds(dict(enumerate(done))):
            words = list(_WORD.finditer(done[at]))
            found = self._kinds({index: word[0] for index, word in enumerate(words)})
            done[at] = _with_masks(done[at], (SecretSpan(*words[index].span(), "") for index in found))
        for at in self._kinds(dict(enumerate(done))):
            done[at] = MASK
        return done

    def masked_excerpt(self, lines: Sequence[str]) -> list[str]:
        """Masks lines that were cut out of a log.

        Unlike `masked`, it also hides the start or the end of a variable's value.
        """
        done = self.masked([line.encode(errors="replace") for line in lines])
        for at, line in enumerate(done):
            pieces = (SecretSpan(*piece, "") for value in self._values for piece in _pieces(line, value))
            done[at] = _with_masks(line, pieces)
        return [line.decode(errors="replace") for line in done]


def _places(text: bytes, part: bytes) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))


def _pieces(text: bytes, value: bytes) -> Iterator[tuple[int, int]]:
    """Where the text has the start or the end of a value."""
    for at in _places(text, value[:SHORTEST]):
        yield at, at + _shared(text[at : at + len(value)], value)
    for at in _places(text, value[-SHORTEST:]):
        end = at + SHORTEST
        yield end - _shared(text[max(end - len(value), 0) : end][::-1], value[::-1]), end


def _touches_dots(text: bytes, start: int, end: int) -> bool:
    return text.endswith(b"...", 0, start) or text.startswith(b"...", end)


def _shared(one: bytes, other: bytes) -> int:
    """The length of the start that two texts share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))


def _with_masks(line: bytes, spans: Iterable[SecretSpan]) -> bytes:
    parts, at = [], 0
    for start, end, _ in sorted(spans):
        if start >= at:
            parts += [line[at:start], MASK]
        at = max(at, end)
    return b"".join([*parts, line[at:]])


def _without_private_keys(lines: Sequence[bytes]) -> list[bytes]:
    """Masks each private key. Its body is known only by its first or its last line, and a cut may have taken either."""
    done, body, start, last_end = list(lines), set[int](), None, 0
    for at, line in enumerate(lines):
        if b"PRIVATE KEY" not in line and b"Private-MAC" not in line and b"PuTTY" not in line:
            if start is not None and at < start + _LONGEST_KEY:
                body.add(at)
            continue
        done[at], starts = _KEY_STARTS.subn(MASK, _plain(line))
        if _KEY_ENDS.search(line):
            if start is None and not starts:
                body.update(range(max(at - _LONGEST_KEY, last_end), at + 1))
            start, last_end = None, at
        elif starts:
            start = at
    for at in body:
        done[at] = _KEY_LINE.sub(MASK, done[at])
    return done


def own_values(also: Collection[str] = ()) -> dict[bytes, str]:
    """The variable's name for each spelling of each secret value in our environment.

    The variables that are named in `also` count whatever they hold.
    """
    spellings: dict[bytes, str] = {}
    for name, value in sorted(os.environ.items()):
        if name in also or (is_secret_name(name) and could_be_secret(value)):
            spellings |= dict.fromkeys(_spellings(value.strip()), name)
        elif (url := _URL_PASSWORD.match(value)) and could_be_secret(url[1]):
            spellings |= dict.fromkeys(_spellings(url[1]), name)
    return spellings


def _spellings(value: str) -> Iterator[bytes]:
    """The forms in which a value may be printed: plain, quoted for a URL, Python or JSON, and in base64.

    A value of several lines is sought line by line.
    """
    data = os.fsencode(value)
    if len(data) < SHORTEST:
        return
    if b"\n" in data:
        lines = (line.strip() for line in data.splitlines())
        yield from (line for line in lines if len(line) >= _SHORTEST_PART and not line.startswith(b"-----"))
    else:
        yield from (data, quote(data, safe="").encode(), repr(data)[2:-1].encode())
    yield json.dumps(value)[1:-1].encode()
    # Base64 spells it in one of three ways, by what stands before it. The ends depend on the neighbours.
    for skipped in range(3):
        whole_groups = data[skipped : len(data) - (len(data) - skipped) % 3]
        if len(whole_groups) >= SHORTEST:
            yield base64.b64encode(whole_groups)
