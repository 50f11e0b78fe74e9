"""A shell word's value, as far as it can be known without running anything."""

import fnmatch
import glob
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from tree_sitter import Node

from delegation_audit.guard.budget import ENTRY, MOST_PATH_CHARACTERS, STEP, WORD, Budget
from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.options import UNKNOWN

_MOST_WORDS = 2000  # that one word expands to
_MOST_NAME = 255  # of a file
# Until a word is expanded, private characters stand for the marks that are not quoted.
_MARKS, _UNQUOTED = "*?[]{},", "\ue000\ue001\ue002\ue003\ue004\ue005\ue006"
_TO_UNQUOTED, _TO_PLAIN = str.maketrans(_MARKS, _UNQUOTED), str.maketrans(_UNQUOTED, _MARKS)
_BRACES = "\ue004([^\ue004\ue005\ue006]*+\ue006[^\ue004\ue005]*+)\ue005"


class Words:
    """Expands the words of a script. Each value is paid for from the budget before it is put together."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    def source(self, node: Node) -> str:
        self._budget.spend(node.end_byte - node.start_byte)
        return os.fsdecode(node.text or b"")

    def text_of(self, node: Node, variables: Mapping[str, str]) -> str:
        """A word's value as in an assignment, where braces and globs stay as they are."""
        return self._value(node, variables).translate(_TO_PLAIN)

    def expand(self, node: Node, variables: Mapping[str, str]) -> list[str]:
        """The arguments that one word becomes, once its variables, braces and globs are expanded."""
        value, cwd = self._value(node, variables), variables["PWD"]
        fields = value.split() if node.type in ("simple_expansion", "expansion") else [value]
        return [path for field in fields for word in self._unbraced(field) for path in self._globbed(word, cwd)]

    def _value(self, node: Node, variables: Mapping[str, str]) -> str:
        value = self._unpaid_value(node, variables)
        self._budget.spend(WORD + len(value))
        return value

    def _unpaid_value(self, node: Node, variables: Mapping[str, str]) -> str:
        text = self.source(node)
        match node.type:
            case "word" | "number":
                if text == "~" or text.startswith("~/"):
                    text = variables.get("HOME", UNKNOWN) + text[1:]
                self._budget.spend(ENTRY * text.count("\\"))
                return re.sub(r"\\(.)|[^\\]+", lambda part: part[1] or part[0].translate(_TO_UNQUOTED), text)
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string" if "\\" not in text:
                return text[2:-1]
            case "string":
                return self._quoted(node, variables)
            case "concatenation" | "command_name":
                return "".join(self._value(part, variables) for part in node.children)
            case "simple_expansion" | "expansion":
                return variables.get(text.strip(" ${}"), UNKNOWN)
            case "command_substitution":
                return self._output(text.strip(" $()`"), variables["PWD"])
        return UNKNOWN

    def _quoted(self, node: Node, variables: Mapping[str, str]) -> str:
        """The value of a string in double quotes.

        The grammar leaves some whitespace out of a string's parts, so text between expansions is cut by position.
        """
        data, at, parts = node.text or b"", 1, []
        for child in node.named_children:
            if child.type != "string_content":
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                parts += [self._unescaped(data[at:start]), self._value(child, variables)]
                at = child.end_byte - node.start_byte
        return "".join([*parts, self._unescaped(data[at:-1])])

    def _unescaped(self, data: bytes) -> str:
        self._budget.spend(ENTRY * data.count(b"\\"))
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", os.fsdecode(data))

    def _output(self, command: str, cwd: str) -> str:
        """What a command substitution prints. Only `pwd` and `git rev-parse --show-toplevel` are known."""
        if command == "git rev-parse --show-toplevel" and UNKNOWN not in cwd:
            self._budget.spend_on_path(cwd)
            return top_of(cwd) or UNKNOWN
        return cwd if command == "pwd" else UNKNOWN

    def _unbraced(self, word: str) -> list[str]:
        done: list[str] = []
        pending = [word]
        while pending and len(done) < _MOST_WORDS:
            word = pending.pop()
            if braces := re.search(_BRACES, word):
                before, after, choices = word[: braces.start()], word[braces.end() :], braces[1].split("\ue006")
                self._budget.spend(len(word) + len(choices) * (WORD + len(before) + len(after)))
                pending += [before + choice + after for choice in reversed(choices)]
            else:
                done.append(word)
        return done

    def _globbed(self, word: str, cwd: str) -> list[str]:
        self._budget.spend(WORD + len(word))
        plain = word.translate(_TO_PLAIN)
        if not _is_pattern(word) or UNKNOWN in os.path.join(cwd, word) or len(word) > MOST_PATH_CHARACTERS:
            return [plain]
        paths = [""]
        for part in word.split("/"):
            paths = [f"{folder}{name}/" for folder in paths for name in self._names(os.path.join(cwd, folder), part)]
            del paths[_MOST_WORDS:]
        existing = [path[:-1] for path in paths if os.path.lexists(os.path.join(cwd, path[:-1]))]
        return existing or [plain]

    def _names(self, folder: str, part: str) -> list[str]:
        """The names in a folder that one part of a pattern stands for."""
        self._budget.spend(WORD + len(folder))
        if not _is_pattern(part) or len(part) > _MOST_NAME:
            return [part.translate(_TO_PLAIN)]
        names: list[str] = []
        with suppress(OSError):
            names = [name for name in os.listdir(folder) if part[0] == "." or name[0] != "."]
        self._budget.spend(STEP + ENTRY * len(names) + len(part) * (WORD + len(part)))
        return sorted(fnmatch.filter(names, glob.escape(part).translate(_TO_PLAIN)))


def _is_pattern(word: str) -> bool:
    return any(mark in word for mark in _UNQUOTED[:3])
