"""Finding credentials, with the patterns of detect-secrets."""

import hashlib
import importlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

from delegation_audit.rules.context import Secret

# Those that know a credential by its form. The entropy plugins are left out: a plan is full of digests.
_PLUGINS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "basic_auth": "BasicAuthDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "npm": "NpmDetector",
    "openai": "OpenAIDetector",
    "private_key": "PrivateKeyDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
}
_NEWER_FORMS = re.compile(r"\b(?:sk-ant-[\w-]{32,}|sk-proj-[\w-]{32,}|github_pat_\w{50,}|AIza[\w-]{35}\b)")
_KEYWORD = re.compile(r"key|pass|pwd|secret")
_PLACEHOLDER = re.compile(r"[$<{*%]|^(?:pass|password|secret|token|x+)$", re.IGNORECASE)
# Some patterns are quadratic in a line's length, so a long line is read through windows that overlap.
_WINDOW, _STEP = 2048, 1536

_Detector = tuple[str, Callable[[str], Iterable[str]]]


@cache
def _detectors() -> list[_Detector]:
    def plugin(module: str, name: str) -> _Detector:
        detector = getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name)()
        return detector.secret_type, detector.analyze_string

    kind, after_keyword = plugin("keyword", "KeywordDetector")

    def assigned(text: str) -> Iterator[str]:
        return filter(_looks_made_up, after_keyword(text) if _KEYWORD.search(text.lower()) else ())

    return [*(plugin(*each) for each in _PLUGINS.items()), ("API Key", _NEWER_FORMS.findall), (kind, assigned)]


def _looks_made_up(value: str) -> bool:
    """After a word like `password`: letters and digits, and neither prose, a path, a name nor a digest."""
    is_digest = re.fullmatch(r"(sha256:)?[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f-]{36}", value)
    is_name = re.fullmatch(r"[A-Z0-9_]+|(T|AC|INV)-[a-z0-9-]+|PLAN_\w+|[\w.-]*/[\w./-]*\.\w+", value)
    mixed = re.search(r"[0-9]", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= 12 and " " not in value and bool(mixed) and not is_digest and not is_name


def _kind_in(text: str) -> str | None:
    for start in range(0, max(len(text) - _WINDOW + _STEP, 1), _STEP):
        for kind, detect in _detectors():
            for value in detect(text[start : start + _WINDOW]):
                if not _PLACEHOLDER.search(value):
                    return kind
    return None


_kind_in_short = lru_cache(maxsize=4096)(_kind_in)  # prompts repeat one another


def scan(chunks: Iterable[bytes], seen: set[int] | None = None) -> Iterator[Secret]:
    """One secret to a line. Lines in `seen` are skipped, and new ones added to it."""
    seen = set() if seen is None else seen
    for number, line in _lines(chunks):
        if len(line) < 16 or (key := hash(line)) in seen:
            continue
        seen.add(key)
        # In JSON, a secret may stand behind an escaped newline or between escaped quotes.
        text = line.decode(errors="replace").replace("\\n", " ").replace('\\"', '"')
        if kind := (_kind_in_short if len(text) < _STEP else _kind_in)(text):
            yield Secret(number, kind, hashlib.sha256(line).hexdigest())


def _lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """A line that outgrows a mebibyte comes in pieces that overlap."""
    number, rest = 1, b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield number, line.strip()
            number += 1
        if len(rest) > 1 << 20:
            yield number, rest
            rest = rest[-_WINDOW:]
    yield number, rest.strip()
