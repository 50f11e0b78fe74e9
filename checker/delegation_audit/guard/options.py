"""A simple command, and its words sorted into options and operands."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from delegation_audit.guard.budget import MOST_PATH_CHARACTERS, Budget
from delegation_audit.guard.call import Denial, Forbidden, Write, entry_at, through_links

UNKNOWN = "\0"  # stands for a part of a word that only running the command would give


class Command(NamedTuple):
    """A simple command after expansion, with the folder and the variables that it runs with."""

    words: list[str]
    cwd: str
    variables: Mapping[str, str]  # that the command line itself has set
    budget: Budget
    stdin: str = ""  # a here-document

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]) if self.words else ""

    def knows(self, path: str) -> bool:
        """Whether a path is known well enough to be looked up. The lookup is paid for here."""
        whole = os.path.join(self.cwd, path)
        if not path or UNKNOWN in whole or len(whole) > MOST_PATH_CHARACTERS:
            self.budget.spend(len(whole))
            return False
        self.budget.spend_on_path(whole)
        return True

    def within(self, folders: Iterable[str]) -> "Command":
        """The same command after a `cd` to each folder in turn."""
        command = self
        for folder in filter(None, folders):
            command = command._replace(cwd=os.path.join(command.cwd, folder) if command.knows(folder) else UNKNOWN)
        return command

    def writes(self, paths: Iterable[str]) -> Iterator[Write]:
        return (Write(through_links(self.cwd, path)) for path in paths if self.knows(path))

    def unlinks(self, paths: Iterable[str], tree: bool = False) -> Iterator[Write]:
        """The removal of each path. To remove a link to a folder counts as removing all that is below it."""
        entries = (entry_at(self.cwd, path) for path in paths if self.knows(path))
        return (Write(entry, os.path.isdir(entry) and (tree or os.path.islink(entry))) for entry in entries)

    def forbidden(self, what: str, instead: str) -> list[Forbidden]:
        """Forbids this command, unless its folder is yet to be made: that may become a repository of its own."""
        exists = self.knows(".") and os.path.isdir(self.cwd)
        return [Forbidden(os.path.realpath(self.cwd), Denial(what, instead))] if exists else []


class ParsedOptions(NamedTuple):
    """A command's arguments, sorted into switches and operands."""

    given: list[tuple[str, str]]  # each switch, with its value if it has one
    operands: list[str]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.given)

    def last(self, *names: str) -> str | None:
        """The last of these switches to be given, which is the one that counts where they undo each other."""
        return next((name for name, _ in reversed(self.given) if name in names), None)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.given if name in names]

    def value(self, name: str, default: str) -> str:
        """The last value that a switch is given."""
        values = self.values(name)
        return values[-1] if values else default


def parse(
    words: Iterable[str], valued: Collection[str] = (), attached: str = "", in_order: bool = False
) -> ParsedOptions:
    """Sorts words into options and operands. Unlike getopt, this needs no list of all the switches.

    `valued` switches take a value; `attached` letters take one only in the same word. `in_order` ends the options at
    the first operand.
    """
    options, rest = ParsedOptions([], []), iter(words)
    for word in rest:
        if word == "--":
            options.operands.extend(rest)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.given.append((name, next(rest, "") if name in valued and not equals else value))
        elif word.startswith("-") and word != "-":
            options.given.extend(_cluster(word, rest, valued, attached))
        else:
            options.operands.append(word)
            if in_order:
                options.operands.extend(rest)
    return options


def _cluster(word: str, rest: Iterator[str], valued: Collection[str], attached: str) -> Iterator[tuple[str, str]]:
    """The switches in a word such as `-am`, with their values."""
    for end, letter in enumerate(word[1:], 2):
        switch = f"-{letter}"
        if letter in attached:
            yield switch, word[end:]
            return
        if switch in valued:
            yield switch, word[end:] or next(rest, "")
            return
        yield switch, ""
