"""A command line, followed through its lists, pipelines and inner shells to what each command would do."""

import os
from collections import ChainMap
from collections.abc import Sequence

from tree_sitter import Node

from delegation_audit.errors import CannotCheck
from delegation_audit.guard import git_commands, programs
from delegation_audit.guard.budget import ENTRY, STEP, WORD, Budget
from delegation_audit.guard.call import Effect
from delegation_audit.guard.grammar import Grammar
from delegation_audit.guard.options import UNKNOWN, Command, parse
from delegation_audit.guard.words import Words

_MOST_ROUNDS = 64  # of a loop
_MOST_VALUE = 1 << 16  # a longer value of a variable is taken as unknown
_FIRST, _LAST = 0, -1  # the part of a list that stands beside a pipe
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_WRITING = (">", ">>", ">|", "&>", "&>>", ">&")
_OWN_PROCESS = ("subshell", "command_substitution", "process_substitution")
_RUNS_NOTHING = ("simple_expansion", "heredoc_content", "string_content", "comment")


def effects_of(script: str, cwd: str) -> list[Effect]:
    """What a script would do if it ran in `cwd`, with no effect listed twice."""
    reader = _Reader(script)
    try:
        reader.script(script, ChainMap({"PWD": cwd}, {"HOME": os.path.expanduser("~")}, _inherited()))
    except RecursionError:
        raise CannotCheck("the command is nested too deeply to read") from None
    return list(dict.fromkeys(reader.effects))


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in ("DWP_DIR", "TMPDIR") if name in os.environ}


class _Reader:
    """Walks a script's syntax tree and collects its effects.

    A shell's `state` is its variables, with its folder as PWD. A subshell gets a child of that map.
    """

    def __init__(self, command: str) -> None:
        self.effects: list[Effect] = []
        self._budget = Budget()
        self._grammar, self._words = Grammar(self._budget, command), Words(self._budget)

    def script(self, text: str, state: ChainMap[str, str]) -> None:
        """Reads a script up to the first part that the grammar cannot read. After that, prose could pass for code."""
        root = self._grammar.parse(text)
        self._budget.spend(WORD * root.child_count)
        if not root.is_error:
            self._visit_children(root, state, until_error=True)

    def _visit_children(self, node: Node, state: ChainMap[str, str], until_error: bool = False) -> None:
        children = node.children
        for child, following in zip(children, [*children[1:], None], strict=False):
            if until_error and child.is_named and child.has_error:
                return
            if child.is_named and child.type not in _RUNS_NOTHING:
                in_background = following is not None and following.type == "&"
                self._visit(child, state.new_child() if in_background else state)

    def _visit(
        self, node: Node, state: ChainMap[str, str], redirects: Sequence[Node] = (), piped: int | None = None
    ) -> None:
        """Reads one node.

        The grammar can put a whole list beside a pipe. `piped` is the index of the part that really is beside it.
        """
        self._budget.spend(STEP + WORD * node.child_count + ENTRY * (len(state.maps) + len(redirects)))
        if piped is not None and node.type not in ("redirected_statement", "list", "pipeline"):
            state = state.new_child()
        match node.type:
            case "redirected_statement":
                self._redirected(node, state, redirects, piped)
            case "command":
                self._command(node, state, [*node.children_by_field_name("redirect"), *redirects])
            case "list" | "pipeline":
                # The grammar gives the whole list a redirection that is its last command's.
                parts = node.named_children
                for part in parts:
                    is_last = part == parts[-1]
                    if node.type == "pipeline":
                        piped_end: int | None = _FIRST if is_last else _LAST
                    else:
                        piped_end = piped if piped is not None and part == parts[piped] else None
                    self._visit(part, state, redirects if is_last else (), piped_end)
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
                for name in map(self._words.source, node.named_children):
                    if name != "PWD":
                        state[name] = ""
            case "file_redirect":
                self._redirect([node], state)
            case "function_definition":
                pass
            case kind:
                self._visit_children(node, state.new_child() if kind in _OWN_PROCESS else state)

    def _redirected(self, node: Node, state: ChainMap[str, str], outer: Sequence[Node], piped: int | None) -> None:
        body = node.child_by_field_name("body")
        redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
        # What follows the start of a here-document on its line is among its children.
        heredocs = [redirect for redirect in redirects if redirect.type == "heredoc_redirect"]
        inner = [child for heredoc in heredocs for child in heredoc.named_children]
        redirects += [*(child for child in inner if child.type == "file_redirect"), *outer]
        if body:
            self._visit(body, state, redirects, piped)
        else:
            self._redirect(redirects, state)
        for child in inner:
            if child.type != "file_redirect":
                self._visit(child, state)

    def _redirect(self, redirects: Sequence[Node], state: ChainMap[str, str]) -> None:
        for node in redirects:
            operator = next((child.type for child in node.children if not child.is_named), "")
            for target in node.children_by_field_name("destination")[:1]:
                self._visit(target, state)
                if operator in _WRITING and not (operator == ">&" and target.type == "number"):
                    command = Command([], state["PWD"], state, self._budget)
                    self.effects += command.writes(self._words.expand(target, state))

    def _assign(self, node: Node, state: ChainMap[str, str]) -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if value:
            self._visit(value, state)
        if name:
            variable = self._words.source(name)
            text = state.get(variable, UNKNOWN) if node.children[1].type == "+=" else ""
            text += self._words.text_of(value, state) if value else ""
            state[variable] = text if len(text) <= _MOST_VALUE else UNKNOWN

    def _loop(self, node: Node, state: ChainMap[str, str]) -> None:
        name, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = [word for part in node.children_by_field_name("value") for word in self._words.expand(part, state)]
        for value in values[:_MOST_ROUNDS] or [UNKNOWN]:
            if name and body:
                state[self._words.source(name)] = value
                self._visit(body, state)

    def _command(self, node: Node, state: ChainMap[str, str], redirects: Sequence[Node]) -> None:
        self._redirect(redirects, state)
        own = state.new_child()
        for child in node.named_children:
            if child.type == "variable_assignment":
                self._assign(child, own)
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        parts += [late for redirect in redirects for late in redirect.children_by_field_name("destination")[1:]]
        parts += [late for redirect in redirects for late in redirect.children_by_field_name("argument")]
        for part in parts:
            if part.named_child_count:
                self._visit(part, state)
        words = [word for part in parts for word in self._words.expand(part, state)]
        self._run(Command(words, state["PWD"], own, self._budget, self._here_text(redirects, state)), state)

    def _run(self, command: Command, state: ChainMap[str, str]) -> None:
        """Adds the effects of an expanded command, following it through wrappers, `cd`, `eval` and inner shells."""
        variables = sum(map(len, state.maps))
        self._budget.spend(WORD * len(command.words) + sum(map(len, command.words)) + ENTRY * variables)
        if wrapped := programs.unwrapped(command):
            self._run(wrapped, state)
        elif command.program in ("cd", "pushd", "popd"):
            _change_folder(command, state)
        elif command.program == "read":
            state.update(dict.fromkeys(command.words[1:], UNKNOWN))
        elif command.program == "eval":
            self._inner(" ".join(command.words[1:]), state)
        elif command.program in _SHELLS:
            self._budget.spend(ENTRY * len(command.variables))
            self._inner(_script_of(command), ChainMap({**command.variables, "PWD": command.cwd}))
        else:
            self.effects += programs.effects(command)
            if command.program == "git":
                for inner in git_commands.scripts_run_by(command):
                    self._run(inner, state)

    def _inner(self, script: str, state: ChainMap[str, str]) -> None:
        self.script(script.replace(UNKNOWN, "${__unknown}"), state)

    def _here_text(self, redirects: Sequence[Node], state: ChainMap[str, str]) -> str:
        """The standard input that a here-document or a here-string gives to a command. Empty if there is none."""
        for node in redirects:
            if node.type == "herestring_redirect":
                return self._words.text_of(node.named_children[-1], state)
            parts = {child.type: child for child in node.named_children}
            if "heredoc_body" in parts and "heredoc_start" in parts:
                body = self._words.source(parts["heredoc_body"])
                is_quoted = any(mark in self._words.source(parts["heredoc_start"]) for mark in "'\"\\")
                return body if is_quoted else body.replace("\\\n", "")
        return ""


def _script_of(shell: Command) -> str:
    """What an inner shell is given to run. Empty for a script in a file, which is not read."""
    options = parse(shell.words[1:], ("-o", "-O"), in_order=True)
    if options.has("-n"):
        return ""
    if not options.operands or (options.has("-s") and not options.has("-c")):
        return shell.stdin
    return options.operands[0] if options.has("-c") else ""


def _change_folder(command: Command, state: ChainMap[str, str]) -> None:
    target = next(iter(parse(command.words[1:]).operands), state.get("HOME", UNKNOWN))
    if command.program == "popd" or target == "-":
        target = state.get("OLDPWD", UNKNOWN)
    state["OLDPWD"] = UNKNOWN if command.program == "popd" else command.cwd
    state["PWD"] = os.path.normpath(os.path.join(command.cwd, target)) if command.knows(target) else UNKNOWN
