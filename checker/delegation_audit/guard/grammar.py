"""Parsing a script with tree-sitter, around the faults and the slow cases of its grammar for bash."""

import os
import re
import resource
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.budget import STEP, WORD, Budget

_MOST_ROUNDS = 64
_SECONDS, _SECONDS_PER_CHARACTER = 0.5, 0.5e-6  # of processor time, for all the scripts of one command
_MEMORY, _MEMORY_PER_BYTE = 32 << 20, 300
_SURELY_QUICK = 1024  # bytes
_LONG_LINE = 256
_SIMPLE = ("command", "declaration_command", "unset_command")
_LINE_END = re.compile(rb"[ \t]*(#.*)?\n")
_EXPANDED_HEREDOC = re.compile(rb"(?<!<)<<-?[ \t]*([\w.-]+)")
_FOLD_AFTER = re.compile(rb".{%d}.*?[^\\$](?=\$)|.+" % (_LONG_LINE // 2))


class Grammar:
    """Parses the scripts of one command, within one allowance of processor time."""

    def __init__(self, budget: Budget, command: str) -> None:
        self._parser = Parser(Language(tree_sitter_bash.language()))
        self._budget = budget
        self._seconds_left = _SECONDS + _SECONDS_PER_CHARACTER * len(command)

    def parse(self, script: str) -> Node:
        """The syntax tree of a script.

        After a pipeline of three, the grammar can take the next lines for more arguments. An added `;` stops that.
        """
        data = _fold_heredocs(os.fsencode(script + "\n"))
        for _ in range(_MOST_ROUNDS):
            root = self._parse_in_time(data)
            if data.count(b"|") < 2:
                return root
            end = min(self._missed_ends(root, data), default=None)
            if end is None:
                return root
            data = data[:end] + b";" + data[end:]
        raise CannotCheck("the command has too many pipelines to read")

    def _parse_in_time(self, data: bytes) -> Node:
        """Parses a script, or raises CannotCheck if that would take too much time or memory.

        Some texts take the grammar quadratic time and memory, and nothing can interrupt it. So a long text is first
        tried in a process of its own, which is ended when it takes too much.
        """
        self._budget.spend(STEP + len(data))
        if self._seconds_left <= 0 or (len(data) > _SURELY_QUICK and not self._passes_trial(data)):
            raise CannotCheck("the command takes too much to parse")
        started = time.process_time()
        root = self._parser.parse(data).root_node
        self._seconds_left -= time.process_time() - started
        return root

    def _passes_trial(self, data: bytes) -> bool:
        child = os.fork()
        if not child:
            try:
                signal.signal(signal.SIGPROF, signal.SIG_DFL)
                signal.setitimer(signal.ITIMER_PROF, self._seconds_left)
                _limit_memory(_MEMORY + _MEMORY_PER_BYTE * len(data))
                self._parser.parse(data)
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1] == 0

    def _missed_ends(self, root: Node, data: bytes) -> Iterator[int]:
        """The offsets at which a command's line ends, and the grammar took the next line for more arguments."""
        pending = [root]
        while pending:
            node = pending.pop()
            self._budget.spend(WORD * node.child_count)
            parts = [child for child in node.children if child.type != "comment"]
            pending += [part for part in parts if part.child_count and part.type != "heredoc_body"]
            if node.type in _SIMPLE:
                for part, following in pairwise(parts):
                    if _LINE_END.match(data, part.end_byte, following.end_byte):
                        yield part.end_byte


def _limit_memory(more: int) -> None:
    """Lets this process grow by `more` bytes, if the system says how much it uses.

    The grammar crashes when memory runs out, so output and core files are turned off.
    """
    os.closerange(1, 3)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError), open("/proc/self/statm") as file:
        limit = int(file.read().split()[0]) * resource.getpagesize() + more
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _fold_heredocs(data: bytes) -> bytes:
    """Breaks the long lines of here-documents with backslashes, as a shell allows.

    At each `$` in a here-document the grammar reads the line again.
    """
    if b"<<" not in data:
        return data
    lines, delimiter = [], None
    for line in data.split(b"\n"):
        if delimiter is None:
            start = _EXPANDED_HEREDOC.search(line)
            delimiter = start[1] if start else None
        elif line.lstrip(b"\t") == delimiter:
            delimiter = None
        elif len(line) > _LONG_LINE:
            line = b"\\\n".join(_FOLD_AFTER.findall(line))
        lines.append(line)
    return b"\n".join(lines)
