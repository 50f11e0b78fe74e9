"""Finding credentials of known forms, with the patterns of detect-secrets.

A stored plan's verdict rests on this search, so a new form belongs in `leaks/`, which reads only what is to be sent.

The detectors are slow, so each has clues: patterns in lower case, one of which is in everything that it can match. A
text without a clue has none in any part of it, so the clues are sought in a batch of lines, those that are there are
sought in each line and then in each window, and a detector reads only a window that has a clue of its own. A clue must
look at nothing around what it matches, and it is quick if it starts with plain text.
"""

import hashlib
import importlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import compress
from typing import NamedTuple

from delegation_audit.journal.model.audit import Secret

# The plugins that know a credential by its form, with their clues. No entropy plugin: a plan is full of digests.
_PLUGINS = {
    "aws.AWSKeyDetector": "a3t abia acca akia asia aws",
    "azure_storage_key.AzureStorageKeyDetector": "accountkey=",
    "basic_auth.BasicAuthDetector": r"://[^/@\s]+@",
    "discord.DiscordBotTokenDetector": r"\.[\w-]{6}\.[\w-]{27}",
    "github_token.GitHubTokenDetector": "gh[pousr]_",
    "gitlab_token.GitLabTokenDetector": "gl[a-z]{2,5}- gr1348941",
    "jwt.JwtTokenDetector": "eyj",
    "mailchimp.MailchimpDetector": "-us[0-9]",
    "npm.NpmDetector": ":_authtoken=",
    "openai.OpenAIDetector": "t3blbkfj",
    "private_key.PrivateKeyDetector": r"private\skey putty-user-key",
    "pypi_token.PypiTokenDetector": "pypi-age",
    "sendgrid.SendGridDetector": r"sg\.",
    "slack.SlackDetector": r"xox hooks\.slack",
    "square_oauth.SquareOAuthDetector": "sq0csp-",
    "stripe.StripeDetector": "k_live_",
}
_CLUES_HOLD_FOR = "1.5.0"  # another release of detect-secrets may have other patterns, so it reads everything
_NEWER_FORMS = re.compile(r"\b(?:sk-ant-[\w-]{32,}|sk-proj-[\w-]{32,}|github_pat_\w{50,}|AIza[\w-]{35}\b)")
_NEWER_CLUES = "sk-ant- sk-proj- github_pat_ aiza"
_KEYWORD = re.compile(r"key|pass|pwd|secret")
# The keyword detector's patterns: `WORD = "..."` or `WORD: "..."`, then `WORD "...";`, then `"..." == WORD`.
_KEYWORD_SHAPES = r"""(?:WORD)[^\s,]*\s*[:=!]|['"`];|[!=][!=]"""
_PLACEHOLDER = re.compile(r"[$<{*%]|^(?:pass|password|secret|token|x+)$", re.IGNORECASE)
# Some patterns are quadratic in a line's length, so a long line is read through windows that overlap.
_WINDOW, _STEP = 2048, 1536


class Detector(NamedTuple):
    """One kind of credential, the function that finds it, and the clues without which that need not run."""

    kind: str
    find: Callable[[str], Iterable[str]]
    clues: list[re.Pattern[str]]
    shape: re.Pattern[str] = re.compile("")  # one more clue that it needs, too slow for more than a window


@cache
def detectors() -> list[Detector]:
    # detect-secrets is slow to load, and a scan of lines that were all seen before does not need it.
    from detect_secrets.__version__ import VERSION
    from detect_secrets.plugins import keyword

    def compiled(clues: Iterable[str]) -> list[re.Pattern[str]]:
        if VERSION != _CLUES_HOLD_FOR:
            return [re.compile("")]
        return [re.compile(clue) for clue in clues]

    def plugin(path: str, clues: str) -> Detector:
        module, name = path.split(".")
        detector = getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name)()
        return Detector(detector.secret_type, detector.analyze_string, compiled(clues.split()))

    after_keyword = keyword.KeywordDetector()

    def assigned(text: str) -> Iterator[str]:
        if _KEYWORD.search(text.lower()):
            yield from filter(_looks_made_up, after_keyword.analyze_string(text))

    (shape,) = compiled([_KEYWORD_SHAPES.replace("WORD", "|".join(keyword.DENYLIST))])
    return [
        *(plugin(path, clues) for path, clues in _PLUGINS.items()),
        Detector("API Key", _NEWER_FORMS.findall, compiled(_NEWER_CLUES.split())),
        Detector(after_keyword.secret_type, assigned, compiled(keyword.DENYLIST), shape),
    ]


def _looks_made_up(value: str) -> bool:
    """Whether the value after a word like `password` looks like a real one.

    It must have letters and digits, and be neither prose, a path, a name nor a digest.
    """
    is_digest = re.fullmatch(r"(sha256:)?[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f-]{36}", value)
    is_name = re.fullmatch(r"[A-Z0-9_]+|(T|AC|INV)-[a-z0-9-]+|PLAN_\w+|[\w.-]*/[\w./-]*\.\w+", value)
    mixed = re.search(r"[0-9]", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= 12 and " " not in value and bool(mixed) and not is_digest and not is_name


def _folded(text: str) -> str:
    """The text in lower case, as clues are. re.IGNORECASE takes both Turkish forms for an i, and casefold does not."""
    return text.replace("\u0130", "i").replace("\u0131", "i").casefold()


def _narrowed(among: list[Detector], folded: str) -> list[Detector]:
    """The detectors that may find something in the text, each with the clues that are in it."""
    return [
        Detector(kind, find, present, shape)
        for kind, find, clues, shape in among
        if (present := [clue for clue in clues if clue.search(folded)])
    ]


def _worth_running(among: list[Detector], window: str) -> list[Detector]:
    folded = _folded(window)
    return [detector for detector in _narrowed(among, folded) if detector.shape.search(folded)]


def _kind_in(text: str, among: list[Detector]) -> str | None:
    for start in range(0, max(len(text) - _WINDOW + _STEP, 1), _STEP):
        window = text[start : start + _WINDOW]
        for detector in _worth_running(among, window):
            if any(not _PLACEHOLDER.search(value) for value in detector.find(window)):
                return detector.kind
    return None


def _text(data: bytes) -> str:
    """Bytes as text, with JSON's escaped newlines and quotes undone, since a secret may stand beside them."""
    return data.decode(errors="replace").replace("\\n", " ").replace('\\"', '"')


def scan(chunks: Iterable[bytes], seen: set[int] | None = None) -> Iterator[Secret]:
    """Finds secrets, at most one to a line. Lines in `seen` are skipped, and new ones added to it."""
    seen = set() if seen is None else seen
    for first, lines in batches(chunks):
        new = {}
        for number, line in enumerate(lines, first):
            if len(line) >= 16 and (key := hash(line)) not in seen:
                seen.add(key)
                new[number] = line
        if new:
            yield from secrets_among(new)


def secrets_among(lines: dict[int, bytes]) -> Iterator[Secret]:
    """Finds secrets in lines that are given by number."""
    folded = _folded(_text(b"\n".join(lines.values())))
    among, folded_lines = _narrowed(detectors(), folded), folded.split("\n")
    suspects: set[int] = set()
    for detector in among:
        for clue in detector.clues:
            suspects.update(compress(lines, map(clue.search, folded_lines)))
    for number in sorted(suspects):
        if kind := _kind_in(_text(lines[number]), among):
            yield Secret(number, kind, hashlib.sha256(lines[number]).hexdigest())


def batches(chunks: Iterable[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Batches of lines, each with the number of its first.

    A line that outgrows a mebibyte comes in overlapping pieces.
    """
    number, rest = 1, b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield number, [line.strip() for line in whole]
        number += len(whole)
        if len(rest) > 1 << 20:
            yield number, [rest]
            rest = rest[-_WINDOW:]
    yield number, [rest.strip()]
