"""Adding to a project's text files, with all that they held kept. Each writer yields the line to print."""

import os
from collections.abc import Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import replace_file


def text_in(repo: Repo, name: str) -> str:
    """The text of a project's file, or "" if there is none. Every byte is kept, so that it can be written back."""
    if not os.path.isfile(f"{repo.top}/{name}"):
        return ""
    with open(f"{repo.top}/{name}", encoding="utf-8", errors="surrogateescape", newline="") as file:
        return file.read()


def _save(repo: Repo, name: str, text: str) -> None:
    replace_file(f"{repo.top}/{name}", text.encode(errors="surrogateescape"))


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def append(repo: Repo, name: str, lines: str) -> Iterator[str]:
    before = text_in(repo, name)
    if "\0" in before:
        raise CannotCheck(f"{name} is not UTF-8, so it was left: save it as UTF-8")
    gap = ""
    if before:
        gap = "\n" if before.endswith("\n") else "\n\n"
    _save(repo, name, before + (gap + lines).replace("\n", _line_end(before)))
    yield f"added to {name}" if before else f"wrote {name}"


def replace(repo: Repo, name: str, old: str, new: str) -> Iterator[str]:
    before = text_in(repo, name)
    old, new = (lines.replace("\n", _line_end(before)) for lines in (old, new))
    _save(repo, name, before.replace(old, new, 1))
    yield f"updated {name}"


def create(repo: Repo, name: str, text: str) -> Iterator[str]:
    if os.path.lexists(f"{repo.top}/{name}"):
        raise CannotCheck(f"{name} exists, so it was left")
    os.makedirs(os.path.dirname(f"{repo.top}/{name}"), exist_ok=True)
    _save(repo, name, text)
    yield f"wrote {name}"
