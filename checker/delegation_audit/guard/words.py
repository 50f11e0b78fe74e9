"""A shell word's value, as far as it can be known without running anything."""

import glob
import os
import re
from collections.abc import Mapping
from itertools import islice

from tree_sitter import Node

from delegation_audit.guard.checkouts import top_of
from delegation_audit.guard.options import UNKNOWN

_MOST_WORDS = 2000
# Until a word is expanded, private characters stand for the marks that are not quoted.
_MARKS, _LIVE = "*?[]{},", "\ue000\ue001\ue002\ue003\ue004\ue005\ue006"
_ARM, _DISARM = str.maketrans(_MARKS, _LIVE), str.maketrans(_LIVE, _MARKS)
_BRACES = "\ue004([^\ue004\ue005]*\ue006[^\ue004\ue005]*)\ue005"


def source(node: Node) -> str:
    return os.fsdecode(node.text or b"")


def text_of(node: Node, variables: Mapping[str, str]) -> str:
    """As in an assignment, where braces and globs stay as they are."""
    return _value(node, variables).translate(_DISARM)


def expand(node: Node, variables: Mapping[str, str]) -> list[str]:
    value = _value(node, variables)
    fields = value.split() if node.type in ("simple_expansion", "expansion") else [value]
    return [path for field in fields for word in _unbraced(field) for path in _globbed(word, variables["PWD"])]


def _value(node: Node, variables: Mapping[str, str]) -> str:
    text = source(node)
    match node.type:
        case "word" | "number":
            if text == "~" or text.startswith("~/"):
                text = variables.get("HOME", UNKNOWN) + text[1:]
            return re.sub(r"\\(.)|[^\\]+", lambda part: part[1] or part[0].translate(_ARM), text)
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string" if "\\" not in text:
            return text[2:-1]
        case "string":
            return _quoted(node, variables)
        case "concatenation" | "command_name":
            return "".join(_value(part, variables) for part in node.children)
        case "simple_expansion" | "expansion":
            return variables.get(text.strip(" ${}"), UNKNOWN)
        case "command_substitution":
            return _output(text.strip(" $()`"), variables["PWD"])
    return UNKNOWN


def _quoted(node: Node, variables: Mapping[str, str]) -> str:
    """The grammar leaves some whitespace out of a string's parts, so the text between expansions is cut by position."""
    data, at, parts = node.text or b"", 1, []
    for child in (one for one in node.named_children if one.type != "string_content"):
        start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
        parts += [_unescaped(data[at:start]), _value(child, variables)]
        at = child.end_byte - node.start_byte
    return "".join([*parts, _unescaped(data[at:-1])])


def _unescaped(data: bytes) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', r"\1", os.fsdecode(data))


def _output(command: str, cwd: str) -> str:
    if command == "git rev-parse --show-toplevel" and UNKNOWN not in cwd:
        return top_of(cwd) or UNKNOWN
    return cwd if command == "pwd" else UNKNOWN


def _unbraced(word: str) -> list[str]:
    done, pending = list[str](), [word]
    while pending and len(done) < _MOST_WORDS:
        word = pending.pop()
        if found := re.search(_BRACES, word):
            pending += [word[: found.start()] + one + word[found.end() :] for one in found[1].split("\ue006")[::-1]]
        else:
            done.append(word)
    return done


def _globbed(word: str, cwd: str) -> list[str]:
    plain = word.translate(_DISARM)
    if not any(mark in word for mark in _LIVE[:3]) or UNKNOWN in os.path.join(cwd, word):
        return [plain]
    found = glob.iglob(glob.escape(word).translate(_DISARM), root_dir=None if word.startswith("/") else cwd)
    return sorted(islice(found, _MOST_WORDS)) or [plain]
