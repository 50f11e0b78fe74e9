"""A command line, followed through its lists, pipelines and inner shells to what each command would do."""

import os
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from delegation_audit.errors import CannotCheck
from delegation_audit.guard import programs
from delegation_audit.guard.call import Effect
from delegation_audit.guard.options import UNKNOWN, Command, parse
from delegation_audit.guard.words import expand, source, text_of

_MOST_CHARACTERS, _MOST_STEPS, _MOST_ROUNDS = 1 << 20, 50_000, 64
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_WRITING = (">", ">>", ">|", "&>", "&>>", ">&")
_SIMPLE = ("command", "declaration_command", "unset_command")
_OWN_PROCESS = ("subshell", "command_substitution", "process_substitution")


def effects_of(script: str, cwd: str) -> list[Effect]:
    if len(script) > _MOST_CHARACTERS:
        raise CannotCheck("the command is too long to read")
    reader = _Reader()
    try:
        reader.script(script, ChainMap({"PWD": cwd}, {"HOME": os.path.expanduser("~")}, _inherited()))
    except RecursionError:
        raise CannotCheck("the command is nested too deeply to read") from None
    return list(dict.fromkeys(reader.effects))


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in ("DWP_DIR", "TMPDIR") if name in os.environ}


class _Reader:
    """A shell's state is its variables, with its folder as PWD. A process of its own gets a child of them."""

    def __init__(self) -> None:
        self.effects: list[Effect] = []
        self._parser = Parser(Language(tree_sitter_bash.language()))
        self._steps = 0

    def script(self, text: str, state: ChainMap[str, str]) -> None:
        """After a part that the grammar cannot read, prose could be taken for commands, so the rest is left."""
        root = self._parse(os.fsencode(text + "\n"))
        for statement in root.named_children:
            if statement.has_error or root.is_error:
                return
            self._visit(statement, state)

    def _parse(self, data: bytes) -> Node:
        """After a pipeline of three, the grammar can take the next lines for more arguments. A `;` stops that."""
        for _ in range(_MOST_ROUNDS):
            root = self._parser.parse(data).root_node
            end = min(_missed_ends(root, data), default=None) if data.count(b"|") > 1 else None
            if end is None:
                return root
            data = data[:end] + b";" + data[end:]
        raise CannotCheck("the command is too long to read")

    def _visit(
        self, node: Node, state: ChainMap[str, str], redirects: Sequence[Node] = (), piped: int | None = None
    ) -> None:
        """The grammar can put a whole list beside a pipe. `piped` is the index of the part that really is."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise CannotCheck("the command is too long to read")
        in_background = node.next_sibling is not None and node.next_sibling.type == "&"
        if in_background or (piped is not None and node.type not in ("redirected_statement", "list", "pipeline")):
            state = state.new_child()
        match node.type:
            case "redirected_statement":
                self._redirected(node, state, redirects, piped)
            case "command":
                self._command(node, state, [*node.children_by_field_name("redirect"), *redirects])
            case "list" | "pipeline":
                # The grammar gives the whole list a redirection that is its last command's.
                for part in (parts := node.named_children):
                    last = part == parts[-1]
                    beside = piped if part == parts[piped or 0] else None
                    end = (0 if last else -1) if node.type == "pipeline" else beside
                    self._visit(part, state, redirects if last else (), end)
            case _:
                self._redirect(redirects, state)
                self._other(node, state)

    def _other(self, node: Node, state: ChainMap[str, str]) -> None:
        match node.type:
            case "variable_assignment":
                self._assign(node, state)
            case "for_statement":
                self._loop(node, state)
            case "unset_command":
                state.update(dict.fromkeys({*map(source, node.named_children)} - {"PWD"}, ""))
            case "file_redirect":
                self._redirect([node], state)
            case "function_definition":
                pass
            case kind:
                own = state.new_child() if kind in _OWN_PROCESS else state
                for child in node.named_children:
                    self._visit(child, own)

    def _redirected(self, node: Node, state: ChainMap[str, str], outer: Sequence[Node], piped: int | None) -> None:
        body = node.child_by_field_name("body")
        redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
        # What follows the start of a here-document on its line is among its children.
        inner = [child for one in redirects if one.type == "heredoc_redirect" for child in one.named_children]
        redirects += [*(child for child in inner if child.type == "file_redirect"), *outer]
        if body:
            self._visit(body, state, redirects, piped)
        else:
            self._redirect(redirects, state)
        for child in (one for one in inner if one.type != "file_redirect"):
            self._visit(child, state)

    def _redirect(self, redirects: Sequence[Node], state: ChainMap[str, str]) -> None:
        for node in redirects:
            operator = next((child.type for child in node.children if not child.is_named), "")
            for target in node.children_by_field_name("destination")[:1]:
                self._visit(target, state)
                if operator in _WRITING and not (operator == ">&" and target.type == "number"):
                    self.effects += Command([], state["PWD"], state).writes(expand(target, state))

    def _assign(self, node: Node, state: ChainMap[str, str]) -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if value:
            self._visit(value, state)
        if name:
            before = state.get(source(name), UNKNOWN) if node.children[1].type == "+=" else ""
            state[source(name)] = before + (text_of(value, state) if value else "")

    def _loop(self, node: Node, state: ChainMap[str, str]) -> None:
        name, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = [word for one in node.children_by_field_name("value") for word in expand(one, state)]
        for value in values[:_MOST_ROUNDS] or [UNKNOWN]:
            if name and body:
                state[source(name)] = value
                self._visit(body, state)

    def _command(self, node: Node, state: ChainMap[str, str], redirects: Sequence[Node]) -> None:
        self._redirect(redirects, state)
        own = state.new_child()
        for child in (one for one in node.named_children if one.type == "variable_assignment"):
            self._assign(child, own)
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        parts += [late for one in redirects for late in one.children_by_field_name("destination")[1:]]
        parts += [late for one in redirects for late in one.children_by_field_name("argument")]
        for part in (one for one in parts if one.named_child_count):
            self._visit(part, state)
        words = [word for part in parts for word in expand(part, state)]
        self._run(programs.unwrapped(Command(words, state["PWD"], own, _here_text(redirects, state))), state)

    def _run(self, command: Command, state: ChainMap[str, str]) -> None:
        if command.program in ("cd", "pushd", "popd"):
            _change_folder(command, state)
        elif command.program == "read":
            state.update(dict.fromkeys(command.words[1:], UNKNOWN))
        elif command.program == "eval":
            self._inner(" ".join(command.words[1:]), state)
        elif command.program in _SHELLS:
            options = parse(command.words[1:], ("-o", "-O"), in_order=True)
            script = next(iter(options.operands), "") if options.has("-c") else command.stdin * (not options.operands)
            self._inner("" if options.has("-n") else script, ChainMap({**command.variables, "PWD": command.cwd}))
        else:
            self.effects += programs.effects(command)

    def _inner(self, script: str, state: ChainMap[str, str]) -> None:
        self.script(script.replace(UNKNOWN, "${__unknown}"), state)


def _missed_ends(root: Node, data: bytes) -> Iterator[int]:
    pending = [root]
    while pending:
        node = pending.pop()
        pending += (parts := [child for child in node.children if child.type != "comment"])
        for one, following in pairwise(parts if node.type in _SIMPLE else ()):
            if re.match(rb"[ \t]*(#.*)?\n", data[one.end_byte : following.end_byte]):
                yield one.end_byte


def _here_text(redirects: Sequence[Node], state: ChainMap[str, str]) -> str:
    for node in redirects:
        if node.type == "herestring_redirect":
            return text_of(node.named_children[-1], state)
        for body in (child for child in node.named_children if child.type == "heredoc_body"):
            return source(body)
    return ""


def _change_folder(command: Command, state: ChainMap[str, str]) -> None:
    target = next(iter(parse(command.words[1:]).operands), state.get("HOME", UNKNOWN))
    if command.program == "popd" or target == "-":
        target = state.get("OLDPWD", UNKNOWN)
    state["OLDPWD"] = UNKNOWN if command.program == "popd" else command.cwd
    state["PWD"] = os.path.normpath(os.path.join(command.cwd, target)) if command.knows(target) else UNKNOWN
