"""The trailers of a commit message. Git's own reading of them bends to each user's `trailer.*` settings."""

import re

_TRAILER = re.compile(r"([A-Za-z0-9-]+)[ \t]*:[ \t]*(.*)")
_COMMENT_MARKS = tuple("#;@!$%^&|:")  # those that core.commentChar=auto picks from


def values(message: str, key: str) -> tuple[str, ...]:
    """The values of one trailer, from the last paragraph after the subject. Among prose, only single words count."""
    paragraphs = [part.split("\n") for part in re.split(r"\n\s*\n", message.strip())]
    blocks = ([line for line in lines if not line.startswith(_COMMENT_MARKS)] for lines in reversed(paragraphs[1:]))
    lines = re.sub(r"\n[ \t]+", " ", "\n".join(next(filter(None, blocks), []))).split("\n")
    matches = [_TRAILER.fullmatch(line.rstrip()) for line in lines]
    given = [match[2] for match in matches if match and match[1].lower() == key.lower() and match[2]]
    only_trailers = all(matches)
    return tuple(dict.fromkeys(value for value in given if only_trailers or " " not in value))


def with_trailers(message: bytes, lines: list[bytes], mark: bytes, stripped: bool) -> bytes:
    """Adds the trailers that a message lacks, above the scissors and any closing comments that will be `stripped`."""
    kept = above_scissors(message, mark).split(b"\n")
    while kept and ((stripped and kept[-1].startswith(mark)) or not kept[-1].strip()):
        kept.pop()
    text, tail = b"\n".join(kept), b"\n".join(message.split(b"\n")[len(kept) :])
    paragraphs = re.split(rb"\n\s*\n", text.strip())
    last = paragraphs[-1].split(b"\n") if len(paragraphs) > 1 else []
    lacking = [line for line in lines if line not in last]
    if not lacking:
        return message
    joins = bool(last) and all(_TRAILER.fullmatch(line.decode(errors="replace")) for line in last)
    return text.rstrip() + (b"\n" if joins else b"\n\n") + b"\n".join(lacking) + b"\n" + tail


def above_scissors(message: bytes, mark: bytes) -> bytes:
    lines = message.split(b"\n")
    scissors = mark + b" ------------------------ >8 ------------------------"
    return b"\n".join(lines[: lines.index(scissors)]) if scissors in lines else message
