"""The forms in which commands print secrets.

Each pattern starts with plain text and is matched against lower case, which makes it quick. Every repeat is bounded or
is never tried again, so the time is linear in the text.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from delegation_audit.system.leaks.names import could_be_secret, is_secret_name, looks_generated


class SecretSpan(NamedTuple):
    """Where a secret's value stands."""

    start: int
    end: int
    kind: str


_LONGEST_WEIGHED = 200  # characters of a value
_QUOTE = rb"""\\{0,3}["']"""  # in JSON it is escaped
_QUOTED = re.compile(rb"""[bu$]?(\\{0,3}["'`])((?:(?!\1)(?:\\.|[^\n]))*+)""")
_BARE = re.compile(rb"""(?:[^\s"'`\\,;&<]|[,;&](?=[^\s"'`\\,;&])(?![\w.-]{1,40}(?: \w{1,20})?=))++""")
_WHOLE_WORD = re.compile(rb"""(?:[^\s"'`\\]|\\[^nrt"'\s\\])++""")
_NAME_SO_FAR = re.compile(rb"[\w.-]{0,60}")  # it reads backwards
_SEPARATOR = (
    rb"(?P<rest>[\w-]{0,40}+)(?P<separator>(?:%b)?\]?[ \t]{0,40}+(?:=>|:=|=(?!=)|:(?!:))[ \t]{0,40}+"
    rb"|%b, ?(?:%bvalue%b: ?)?(?=b?%b)|>|[ \t]{1,8}+)" % ((_QUOTE,) * 5)
)
_NAMED = [re.compile(word + _SEPARATOR) for word in b"pass pw _pat secret token key auth credential".split()]
_NETRC = re.compile(rb"(?:\n[ \t]*|\blogin \S+ )password[ \t]+\S+(?:\r?\n|\Z| (?:login|machine|account) )")
_COOKIE_VALUE = re.compile(rb"""=(?:\\?")?([^\s;"'\\]{12,}+)""")
_SCHEME = rb"(?:bearer|basic|token|negotiate|ntlm|apikey|bot) "
_PASSWORD_OPTION = rb"""[^\n]{0,200}? %b["']?(?P<value>[^\s"'\\-][^\s"'\\]*+)"""


class _Form(NamedTuple):
    """A way in which a secret is printed: its pattern, and the test that the matched value has to pass."""

    kind: str
    pattern: re.Pattern[bytes]
    is_secret: Callable[[str], bool]


def _is_token(value: str) -> bool:
    return len(value) >= 16 and looks_generated(value)


def _is_no_word(value: str) -> bool:
    return could_be_secret(value) and not (len(value) < 16 and value[1:].isalpha() and value[1:].islower())


_FORMS = [
    _Form(kind, re.compile(pattern), is_secret)
    for kind, pattern, is_secret in (
        (
            "Authorization Header",
            rb"authorization(?:%b)?\]?[ \t]{0,9}(?:=>|[:=,])[ \t]{0,9}\[?b?(?:%b)?%b(?P<value>[\w.~+/=:-]++)"
            % (_QUOTE, _QUOTE, _SCHEME),
            _is_no_word,
        ),
        (
            "Authorization Header",
            rb"authorization(?:%b)?: ?(?:%b)?(?P<value>[\w.~+/=-]++)(?! \w)" % (_QUOTE, _QUOTE),
            _is_token,
        ),
        ("Bearer Token", rb"bearer (?P<value>[\w.~+/=-]++)", _is_token),
        ("Password in a URL", rb"""://[^\s/:@"']{0,200}+:(?P<value>[^\s/"'\\]{1,500})@""", could_be_secret),
        ("Token in a URL", rb"://(?P<value>[\w-]{20,500}+):?@", _is_token),
        ("Password in a URL", rb":(?P<value>[^\s:@]{6,200}+)@tcp\(", could_be_secret),
        ("Signed URL", rb"sig(?<=[?&-]sig)(?:nature)?=(?P<value>[\w%+/=-]++)", _is_token),
        ("Password Option", rb"curl " + _PASSWORD_OPTION % rb"""(?:-u|--user)[ =]?[^\s:]{0,99}:""", could_be_secret),
        ("Password Option", rb"mysql" + _PASSWORD_OPTION % b"-p(?! )", looks_generated),
        ("Password Option", rb"sshpass" + _PASSWORD_OPTION % b"-p ?", could_be_secret),
        ("Password Option", rb" login" + _PASSWORD_OPTION % b"-p ", looks_generated),
        ("Password Option", rb"redis-cli" + _PASSWORD_OPTION % b"-a ", could_be_secret),
    )
]
_COOKIES = re.compile(rb"cookie(?:%b)?(?::| =>) ?(?:\[ ?)?(?:%b)?(?P<value>[\w.-]{1,99}+=[^\n']*+)" % (_QUOTE, _QUOTE))


def printed_secrets(text: bytes) -> Iterator[SecretSpan]:
    """Finds the secrets in lines that have no colour codes. Spans come in no order, and may overlap."""
    lower = text.lower()
    for pattern in _NAMED:
        yield from _named_values(pattern, text, lower)
    for kind, pattern, is_secret in _FORMS:
        for match in pattern.finditer(lower):
            if is_secret(_weighed(text, *match.span("value"))):
                yield SecretSpan(*match.span("value"), kind)
    for header in _COOKIES.finditer(lower):
        for match in _COOKIE_VALUE.finditer(text, *header.span("value")):
            if looks_generated(_weighed(text, *match.span(1))):
                yield SecretSpan(*match.span(1), "Cookie")


def _weighed(text: bytes, start: int, end: int) -> str:
    """The start of a value, which is all that the tests for a secret read."""
    return text[start : min(end, start + _LONGEST_WEIGHED)].decode(errors="replace")


def _named_values(pattern: re.Pattern[bytes], text: bytes, lower: bytes) -> Iterator[SecretSpan]:
    """The values that follow a secret's name: of a variable, a field, a header, an element or an option."""
    at = 0
    while match := pattern.search(lower, at):
        at = match.end()
        before = text[max(match.start() - 60, 0) : match.start()]
        own = _NAME_SO_FAR.match(before[::-1])
        start = match.start() - (own.end() if own else 0)
        name = text[start : match.end("rest")].decode()
        if text[start - 1 : start] == b"\\":  # after an escaped newline
            name = name[1:]
        if not is_secret_name(name) or not _gives_a_value(text, start, name, match["separator"]):
            continue
        is_assigned = match["separator"] == b"="
        is_variable = name.isupper()
        read = _QUOTED if _QUOTED.match(text, at, at + 5) else _WHOLE_WORD if is_variable and is_assigned else _BARE
        # The value is weighed by its start, so that a long one which is no secret is not read again and again.
        if not (value := read.match(text, at, at + _LONGEST_WEIGHED)):
            continue
        group = 2 if read is _QUOTED else 0
        is_sure = is_variable and (is_assigned or read is _QUOTED or match["separator"].startswith(b":"))
        is_sure = is_sure or (name.startswith("--") and is_assigned)
        if _is_secret_value(name, _weighed(text, *value.span(group)), is_sure):
            whole = read.match(text, at) or value
            yield SecretSpan(*whole.span(group), f"Value of {name[-40:]}")
            at = whole.end()


def _gives_a_value(text: bytes, start: int, name: str, separator: bytes) -> bool:
    """Whether the separator after a name gives that name a value.

    A space does so only after an option or in a .netrc, a `>` only in an element, and a comma only in a pair.
    """
    before = text[max(start - 100, 0) : start] if start > 100 else b"\n" + text[:start]
    if separator.isspace():
        around = before + text[start : start + _LONGEST_WEIGHED]
        return name.startswith("--") or (name == "password" and bool(_NETRC.search(around)))
    if separator == b">":
        return before.endswith(b"<")
    if b"," in separator and b"value" not in separator:
        return name.startswith("--") or before.rstrip(b"\\\"'b").endswith((b"(", b"["))
    return True


def _is_secret_value(name: str, value: str, is_sure: bool) -> bool:
    """Whether the value after a secret's name is a secret.

    `is_sure` says that the form is one in which neither prose nor source code stands, so less is asked of the value.
    """
    if is_sure and "PASS" in name.upper():
        return could_be_secret(value)
    if is_sure and len(value) >= 12 and not value.isdigit() and "_" not in value and " " not in value:
        return could_be_secret(value)
    return looks_generated(value) and ("pass" in name.lower() or len(value) >= 10)
