"""Text as HTML, for both pages. Nothing from a record can become a tag."""

import html
import re

from delegation_audit.journal.model.finding import Finding
from delegation_audit.report import text


def safe(value: object) -> str:
    return html.escape(text.inert(value))


def code(value: str) -> str:
    return f"<code>{safe(value)}</code>"


def sentence(words: str) -> str:
    """A message, a hint or a note, with what stands between backticks set as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", safe(words))


def message(finding: Finding) -> str:
    """A finding's message, with a line for each item of its list."""
    return "<br>".join(map(sentence, text.message_lines(finding)))
