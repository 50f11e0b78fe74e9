"""Splitting shell text into simple commands, without running any of it."""

import re
import shlex
from collections.abc import Iterator, Mapping

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$\$?(?:\((\w+)\)|\{\{? *(\w+) *\}?\}|(\w+))|\{\{ *\.?(\w+) *\}\}")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_COMPUTED_FOLDER = re.compile(r"\$\([^()]*\)(?=/)")
_SEPARATORS = "();|&\n`"
_KEYWORDS = frozenset(("if", "then", "elif", "else", "while", "until", "do", "!", "{", "export"))
_MOST_EXPANSIONS = 5
_LONGEST = 1 << 20  # characters, after which variables are left as they are


def commands_in(text: str, variables: Mapping[str, str]) -> Iterator[list[str]]:
    """The words of each simple command, less its assignments and redirections.

    A variable stands for its last value, and that of a `for` loop for all of its values. Each parenthesis of a subshell
    is given as a command of its own.
    """
    known = dict(variables)
    for words in _split(_COMPUTED_FOLDER.sub("$_", expanded(_COMMENT.sub("", text), known))):
        words = [part for word in words for part in _expanded_word(word, known)]
        if words[:1] == ["for"] and words[2:3] == ["in"]:
            known[words[1]] = " ".join(words[3:])
            continue
        while words and (words[0] in _KEYWORDS or _ASSIGNMENT.fullmatch(words[0])):
            if assignment := _ASSIGNMENT.fullmatch(words.pop(0)):
                known[assignment[1]] = assignment[2]
        if words:
            yield words


def _split(text: str) -> Iterator[list[str]]:
    """The words of each simple command, before variables are expanded.

    An open quote, as in a here-document's prose, hides no command: the text is then read without quoting.
    """
    text = text.replace("\r\n", "\n").replace("\\\n", " ")
    try:
        tokens = _tokens(text)
    except ValueError:
        tokens = _tokens(re.sub(r"""['"\\]""", "", text))
    words: list[str] = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token and not token.strip(_SEPARATORS):
            yield words
            yield from ([mark] for mark in token if mark in "()")
            words = []
        elif token.strip("<>&") and not (before.startswith(">") and not before.strip(">&")):
            words.append(token)
    yield words


def _tokens(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS + "<>")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    return list(lexer)


def _expanded_word(word: str, variables: Mapping[str, str]) -> list[str]:
    value = expanded(word, variables)
    return [word] if value == word else value.split()


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """The text with the value of each known variable, as the shell, make, just or Task spells one."""
    for _ in range(_MOST_EXPANSIONS):
        room = _LONGEST - len(text)

        def value(match: re.Match[str]) -> str:
            nonlocal room
            given = variables.get(match[match.lastindex or 0], match[0])
            room -= len(given)
            return given if room > 0 else match[0]

        text = _VARIABLE.sub(value, text)
    return text
