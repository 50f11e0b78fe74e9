"""What the usual programs write, and which of our own commands are a person's. `prefilter.py` must list each."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile

from delegation_audit.guard import git_commands
from delegation_audit.guard.call import Effect, Signing
from delegation_audit.guard.options import Command, parse
from delegation_audit.guard.payloads import patched_paths

# Programs that run another, each with the switches that take a value.
_WRAPPERS = {
    **dict.fromkeys(("command", "builtin", "exec", "nohup", "time", "stdbuf", "setsid", "unbuffer"), ""),
    "env": "-u --unset -C --chdir",
    "sudo": "-u -g",
    "nice": "-n",
    "timeout": "-s -k --signal --kill-after",
    **dict.fromkeys(
        ("uvx", "uv tool run", "uv run", "poetry run", "pipx run", "pdm run"),
        "--from --with -p --python --spec --project --directory --extra --group --package --env-file",
    ),
}
_FOR_PEOPLE = ("approve", "seal", "waive", "forget", "uninstall", "init")
_PAIRS_FOR_PEOPLE = ("witness sign", "witness serve", "people add", "people remove")
_OUR_VALUED = (
    "--policy",
    "--reason",
    "--until",
    "--ref",
    "--reopen",
    "--signoff",
    "--change",
    "--agent",
    "--role",
    "--key",
)
_NOT_EXECUTABLE = r"[ugoa]*-[rw]*x[rw]*|[ua]=[rw]*|0?[0246][0-7]{2}"  # as a mode for chmod
_OUR_RELEASE = re.compile(r"delegation-audit[@=<>~\[]")  # as uvx and pipx take it


def unwrapped(command: Command) -> Command | None:
    """The command that `env`, `sudo` or their like would run. None if this is no such program."""
    if command.program == "script":
        return _in_terminal(command)
    starts = (" ".join([command.program, *command.words[1:end]]) for end in (1, 2, 3))
    name = next((start for start in starts if start in _WRAPPERS), None)
    if name is None:
        return None
    options = parse(command.words[len(name.split()) :], _WRAPPERS[name].split(), in_order=True)
    if name == "command" and options.has("-v", "-V"):
        return command._replace(words=[])
    words = options.operands[1:] if name == "timeout" else options.operands
    assignments = list(takewhile(lambda word: re.match(r"\w+=", word), words))
    variables = {**command.variables, **dict(word.split("=", 1) for word in assignments)}
    folders = options.values("-C", "--chdir") if name == "env" else options.values("--directory")
    return command.within(folders)._replace(words=words[len(assignments) :], variables=variables)


def _in_terminal(command: Command) -> Command:
    """The command that `script` runs: `script -c COMMAND FILE` on Linux, and `script FILE WORD...` on macOS."""
    scripts = parse(command.words[1:], ("-c", "--command")).values("-c", "--command")
    operands = parse(command.words[1:], ("-c", "--command"), in_order=True).operands
    is_macos = len(operands) > 1 and not operands[1].startswith("-")
    return command._replace(words=["sh", "-c", scripts[-1]] if scripts and not is_macos else operands[1:])


def effects(command: Command) -> Iterable[Effect]:
    if _OUR_RELEASE.match(command.program):
        return _ours(command)
    return _PROGRAMS[command.program](command) if command.program in _PROGRAMS else ()


def _remove(command: Command) -> Iterable[Effect]:
    options = parse(command.words[1:])
    return command.unlinks(options.operands, tree=options.has("-r", "-R", "--recursive"))


def _overwrite(command: Command) -> Iterable[Effect]:
    valued = ("-s", "--size", "-r", "--reference") if command.program == "truncate" else ()
    return command.writes(parse(command.words[1:], valued).operands)


def _transfer(command: Command) -> Iterator[Effect]:
    """The effects of cp, mv, ln and install, which write into a folder under the source's name, or onto one path."""
    options = parse(command.words[1:], ("-t", "--target-directory", "-S", "--suffix", "-m", "-o", "-g"))
    *sources, target = [*options.operands, *options.values("-t", "--target-directory")] or [""]
    if command.program == "mv":
        yield from command.unlinks(sources, tree=True)
    if not sources or not command.knows(target):
        return
    into = os.path.isdir(os.path.join(command.cwd, target)) and not options.has("-T", "--no-target-directory")
    paths: Iterable[str] = [target]
    if into:
        paths = (os.path.join(target, os.path.basename(source.rstrip("/"))) for source in sources)
    yield from command.writes(paths) if command.program == "cp" else command.unlinks(paths)


def _sed(command: Command) -> Iterable[Effect]:
    scripts = "-e", "--expression", "-f", "--file"
    options = parse(command.words[1:], scripts, attached="i")
    if not options.has("-i", "--in-place"):
        return ()
    return command.writes(options.operands if options.has(*scripts) else options.operands[1:])


def _perl(command: Command) -> Iterable[Effect]:
    options = parse(command.words[1:], ("-e", "-E"), attached="iIMmFx", in_order=True)
    if not options.has("-i"):
        return ()
    return command.writes(options.operands if options.has("-e", "-E") else options.operands[1:])


def _sort(command: Command) -> Iterable[Effect]:
    return command.writes(parse(command.words[1:], ("-o", "--output", "-k", "-t")).values("-o", "--output"))


def _dd(command: Command) -> Iterable[Effect]:
    return command.writes(word[3:] for word in command.words if word.startswith("of="))


def _chmod(command: Command) -> Iterable[Effect]:
    """Counts a hook that loses its executable bit as written, since git then skips it. No other file's mode matters."""
    disables = any(re.fullmatch(_NOT_EXECUTABLE, word) for word in command.words[1:])
    if not disables:
        return ()
    return (write for write in command.writes(command.words[1:]) if "hooks/" in f"{write.path}/")


def _ours(command: Command) -> Iterable[Effect]:
    """Forbids our commands that are a person's, in the command's folder and in each that its arguments name."""
    options = parse(command.words[1:], _OUR_VALUED)
    first, second, *_ = *options.operands, "", ""
    if first in _FOR_PEOPLE:
        name = first
    elif f"{first} {second}" in _PAIRS_FOR_PEOPLE:
        name = f"{first} {second}"
    elif first == "checkpoint" and options.has("--adopt"):
        name = "checkpoint --adopt"
    elif first == "fetch" and options.has("--accept-rewritten"):
        name = "fetch --accept-rewritten"
    else:
        return ()
    if options.has("-h", "--help"):
        return ()
    what, instead = f"`delegation-audit {name}` is a person's", "Say what you need and why, and ask a person to run it."
    folders = ["", *options.operands[1:], *map(os.path.dirname, options.values("--policy"))]
    return [effect for folder in folders for effect in command.within([folder]).forbidden(what, instead)]


def _keygen(command: Command) -> Iterable[Effect]:
    options = parse(command.words[1:], ("-Y", "-f", "-n", "-O"))
    if "sign" not in options.values("-Y") or not command.knows("."):
        return []
    signing = Signing(os.path.realpath(command.cwd), "ssh-keygen -Y sign", (("gpg.format", "ssh"),))
    keys = options.values("-f")
    return [signing._replace(key=os.path.join(command.cwd, keys[-1]))] if keys else []


def _hook_manager(command: Command) -> Iterable[Effect]:
    options = parse(command.words[1:], ("-c", "--config"))
    removes = options.operands[:1] == ["uninstall"] and not options.has("-h", "--help")
    return command.forbidden(f"`{command.program} uninstall` removes git's hooks", "Ask a person.") if removes else ()


_PROGRAMS: dict[str, Callable[[Command], Iterable[Effect]]] = {
    **dict.fromkeys(("rm", "unlink"), _remove),
    **dict.fromkeys(("tee", "truncate", "sponge", "shred"), _overwrite),
    **dict.fromkeys(("cp", "mv", "ln", "install"), _transfer),
    **dict.fromkeys(("sed", "gsed"), _sed),
    "perl": _perl,
    "sort": _sort,
    "dd": _dd,
    "chmod": _chmod,
    "apply_patch": lambda command: command.writes(patched_paths("\n".join([*command.words[1:], command.stdin]))),
    **dict.fromkeys(("pre-commit", "prek", "lefthook"), _hook_manager),
    "ssh-keygen": _keygen,
    "git": git_commands.effects,
    "delegation-audit": _ours,
}
