"""What a git command would do that the guard cares about. `sieve.py` has to know each word."""

import os
import re
from collections.abc import Iterable, Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.guard import git_signing, sieve
from delegation_audit.guard.call import CheckoutChange, Effect
from delegation_audit.guard.options import UNKNOWN, Command, Options, parse

_OURS = "refs/delegation-audit/"
_HOOKED = ("commit", "merge", "push", "pull", "am", "rebase", "cherry-pick", "revert")
_GLOBAL = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_VALUED = {
    "commit": "-m --message -F --file -C -c -t --author --date --trailer --fixup --squash",
    "merge": "-m --message -F --file -s -X",
    "pull": "-s -X -o",
    "rebase": "-x --exec --onto -s -X -C",
    "cherry-pick": "-m -X",
    "revert": "-m -X",
    "commit-tree": "-p -m -F",
    "tag": "-m --message -F --file -u --local-user --trailer --cleanup --sort --format",
    "subtree": "-P --prefix -m --message",
    "push": "-o --push-option --repo",
    "config": "-f --file --type --default --comment",
    "update-ref": "-m",
    "clean": "-e --exclude",
}
_ATTACHED = {"commit": "uS", "tag": "n"}
_MOST_SETTINGS = 64
_MOST_PATTERNS, _LONGEST_PATTERN = 64, 255
_LEAVE_SETTING = "Leave it, or ask a person."
_LEAVE_ON = "Run it with the hooks on, and put right what they report. If a hook is wrong, ask a person."
_LEAVE_REFS = "Use `delegation-audit checkpoint`, `publish`, `fetch`, `repair` or `restore`, or ask a person."


def effects(command: Command) -> Iterator[Effect]:
    name, options, git_options = _parsed(command)
    command = command.within(git_options.values("-C"))
    if options.has("-h", "--help", "--dry-run") or (name in ("push", "clean", "rm", "mv") and options.has("-n")):
        return
    git_dir = [command.variables.get("GIT_DIR", ""), *git_options.values("--git-dir")][-1]
    in_repository, settings = command.within([git_dir]), _settings(command, git_options)
    if name in _HOOKED and (way := _switch(name, options) or _setting(command, settings)):
        yield from in_repository.forbidden(f"{way} skips the hooks that check this repository's plans", _LEAVE_ON)
    if name == "config" and _changes_hooks(options):
        if files := options.values("-f", "--file"):
            yield from command.writes(files)
        else:
            yield from in_repository.forbidden("this setting decides whether git runs the hooks", _LEAVE_SETTING)
    if _moves_our_refs(name, options, command.stdin):
        yield from in_repository.forbidden(f"the refs under {_OURS} are the plans' baselines", _LEAVE_REFS)
    if name in sieve.SIGNS:
        yield from git_signing.effects(name, options, in_repository, settings)
    if _changes_checkout(name, options):
        work_tree = [command.variables.get("GIT_WORK_TREE", ""), *git_options.values("--work-tree")][-1]
        for changed in (in_repository, command.within([work_tree])):
            if changed.knows("."):
                yield CheckoutChange(os.path.realpath(changed.cwd), f"git {name}")
    yield from _removals(name, options, command)


def scripts_run_by(command: Command) -> list[Command]:
    """Those of `git rebase --exec`, which inherit the settings of its command line."""
    name, options, git_options = _parsed(command)
    if name != "rebase":
        return []
    settings = _settings(command, git_options)
    variables = {**command.variables, "GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    shell = command.within(git_options.values("-C"))._replace(variables=variables)
    return [shell._replace(words=["sh", "-c", script]) for script in options.values("-x", "--exec")]


def _parsed(command: Command) -> tuple[str, Options, Options]:
    """The subcommand, its options, and git's own."""
    git_options = parse(command.words[1:], _GLOBAL, in_order=True)
    name, *words = git_options.operands or [""]
    attached = _ATTACHED.get(name, "S" if name in sieve.SIGNS else "")
    return name, parse(words, _VALUED.get(name, "").split(), attached), git_options


def _settings(command: Command, git_options: Options) -> dict[str, str]:
    """What the command line sets, by names in lower case."""
    variables, settings = command.variables, {}
    count = variables.get("GIT_CONFIG_COUNT", "0")
    for number in range(min(int(count), _MOST_SETTINGS) if re.fullmatch("[0-9]{1,9}", count) else _MOST_SETTINGS):
        if key := variables.get(f"GIT_CONFIG_KEY_{number}"):
            settings[key.lower()] = variables.get(f"GIT_CONFIG_VALUE_{number}", UNKNOWN)
    for switch, given in git_options.given:
        key, equals, value = given.partition("=")
        if switch == "-c":
            settings[key.lower()] = value if equals else "true"
        elif switch == "--config-env":
            settings[key.lower()] = variables.get(value, UNKNOWN)
    return settings


def _changes_checkout(name: str, options: Options) -> bool:
    only_reads = options.operands[:1] in (["list"], ["show"]) if name == "stash" else options.has("--check")
    return name in sieve.CHANGES_CHECKOUT and not only_reads


def _switch(name: str, options: Options) -> str | None:
    """Git takes any abbreviation that is not ambiguous, and the last of two opposites."""
    off = ["--no-verify", "--no-verif", "--no-veri"]
    if name in ("commit", "am"):
        off.append("-n")
    said = [switch for switch, _ in options.given if switch in (*off, "--verify")]
    return f"`git {name} {said[-1]}`" if said and said[-1] in off else None


def _setting(command: Command, settings: dict[str, str]) -> str | None:
    variables = command.variables
    keys = [value for name, value in variables.items() if name.startswith("GIT_CONFIG_KEY_")]
    keys += settings
    if any(map(_is_about_hooks, keys)) or "core.hookspath" in variables.get("GIT_CONFIG_PARAMETERS", "").lower():
        return "overriding git's hook settings"
    skips = [
        name for name in ("SKIP", "PREK_SKIP", "LEFTHOOK_EXCLUDE") if "delegation-audit" in variables.get(name, "")
    ]
    skips += [name for name in ("HUSKY", "LEFTHOOK") if variables.get(name) in ("0", "false")]
    return f"setting {skips[0]}" if skips else None


def _is_about_hooks(key: str) -> bool:
    return key.lower() == "core.hookspath" or key.lower().startswith("hook.delegation-audit")


def _changes_hooks(options: Options) -> bool:
    action, *rest = options.operands or [""]
    if action in ("set", "unset", "remove-section", "rename-section"):
        return any(map(_is_about_hooks, rest[:1]))
    reads = options.has("--get", "--get-all", "--get-regexp")
    removes = options.has("--unset", "--unset-all", "--remove-section", "--rename-section")
    return _is_about_hooks(action) and (removes or (bool(rest) and not reads))


def _moves_our_refs(name: str, options: Options, stdin: str) -> bool:
    operands = options.operands
    if name == "update-ref" or (name == "symbolic-ref" and len(operands) > 1):
        return _OURS in (operands[0] if operands else stdin)
    if name == "fetch":
        return any(spec.partition(":")[2].startswith((f"{_OURS}plans/", f"{_OURS}*")) for spec in operands)
    forced = options.has("-f", "--force", "--force-with-lease", "-d", "--delete", "--prune")
    pushed = [spec for spec in operands if name == "push" and spec.rpartition(":")[2].lstrip("+").startswith(_OURS)]
    return any(forced or spec[0] in "+:" for spec in pushed)


def _removals(name: str, options: Options, command: Command) -> Iterable[Effect]:
    """`git mv` of a whole plan is left alone: the hooks follow a tracked plan that moves."""
    if name == "mv" or (name == "rm" and not options.has("--cached")):
        return command.unlinks(options.operands, tree=options.has("-r"))
    if name == "clean" and options.has("-x", "-X"):
        # -X removes what a pattern matches, so there only a negated one spares anything.
        given = options.values("-e", "--exclude")
        spared = tuple(pattern.removeprefix("!") for pattern in given if pattern.startswith("!") == options.has("-X"))
        if len(spared) > _MOST_PATTERNS or any(len(pattern) > _LONGEST_PATTERN for pattern in spared):
            raise CannotCheck("`git clean` has too many patterns to read")
        reaches_folders = options.has("-d") or bool(options.operands)
        removed = command.unlinks(options.operands or ["."], reaches_folders)
        return (write._replace(only_ignored=True, spared=spared) for write in removed)
    return ()
