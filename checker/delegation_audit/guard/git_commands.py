"""The effects of a git command. Each word that an effect rests on must also be in `prefilter.py`."""

import os
import re
from collections.abc import Iterable, Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.guard import git_signing, prefilter
from delegation_audit.guard.call import CheckoutChange, Effect
from delegation_audit.guard.options import UNKNOWN, Command, ParsedOptions, parse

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
    if options.has("-h", "--help", "--dry-run") or (name in ("push", "clean", "rm", "mv", "add") and options.has("-n")):
        return
    git_dir = git_options.value("--git-dir", default=command.variables.get("GIT_DIR", ""))
    in_repository, settings = command.within([git_dir]), _settings(command, git_options)
    if name in _HOOKED and (way := _skipping_switch(name, options) or _skipping_setting(command, settings)):
        yield from in_repository.forbidden(f"{way} skips the hooks that check this repository's plans", _LEAVE_ON)
    if name == "config" and _changes_hooks(options):
        if files := options.values("-f", "--file"):
            yield from command.writes(files)
        else:
            yield from in_repository.forbidden("this setting decides whether git runs the hooks", _LEAVE_SETTING)
    if _moves_our_refs(name, options, command.stdin):
        yield from in_repository.forbidden(f"the refs under {_OURS} are the plans' baselines", _LEAVE_REFS)
    if name in prefilter.SIGNS:
        yield from git_signing.effects(name, options, in_repository, settings)
    if _changes_checkout(name, options):
        work_tree = git_options.value("--work-tree", default=command.variables.get("GIT_WORK_TREE", ""))
        for changed in (in_repository, command.within([work_tree])):
            if changed.knows("."):
                yield CheckoutChange(os.path.realpath(changed.cwd), f"git {name}")
    yield from _removals(name, options, command)


def scripts_run_by(command: Command) -> list[Command]:
    """The scripts of `git rebase --exec`, which inherit the settings of its command line."""
    name, options, git_options = _parsed(command)
    if name != "rebase":
        return []
    settings = _settings(command, git_options)
    variables = {**command.variables, "GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    shell = command.within(git_options.values("-C"))._replace(variables=variables)
    return [shell._replace(words=["sh", "-c", script]) for script in options.values("-x", "--exec")]


def _parsed(command: Command) -> tuple[str, ParsedOptions, ParsedOptions]:
    """The subcommand, its options, and git's own."""
    git_options = parse(command.words[1:], _GLOBAL, in_order=True)
    name, *words = git_options.operands or [""]
    attached = _ATTACHED.get(name, "S" if name in prefilter.SIGNS else "")
    return name, parse(words, _VALUED.get(name, "").split(), attached), git_options


def _settings(command: Command, git_options: ParsedOptions) -> dict[str, str]:
    """The git settings that the command line gives, keyed by their names in lower case."""
    variables, settings = command.variables, {}
    stated = variables.get("GIT_CONFIG_COUNT", "0")
    count = min(int(stated), _MOST_SETTINGS) if re.fullmatch("[0-9]{1,9}", stated) else _MOST_SETTINGS
    for number in range(count):
        if key := variables.get(f"GIT_CONFIG_KEY_{number}"):
            settings[key.lower()] = variables.get(f"GIT_CONFIG_VALUE_{number}", UNKNOWN)
    for switch, given in git_options.given:
        key, equals, value = given.partition("=")
        if switch == "-c":
            settings[key.lower()] = value if equals else "true"
        elif switch == "--config-env":
            settings[key.lower()] = variables.get(value, UNKNOWN)
    return settings


def _changes_checkout(name: str, options: ParsedOptions) -> bool:
    if name == "stash":
        return options.operands[:1] not in (["list"], ["show"])
    if name == "apply":
        return options.has("--apply") or not options.has("--check", "--stat", "--numstat", "--summary")
    return name in prefilter.CHANGES_CHECKOUT


def _skipping_switch(name: str, options: ParsedOptions) -> str | None:
    """The switch that skips the hooks, in words. Git takes abbreviations, and the last of two opposites."""
    off = ["--no-verify", "--no-verif", "--no-veri"]
    if name in ("commit", "am"):
        off.append("-n")
    switch = options.last(*off, "--verify")
    return f"`git {name} {switch}`" if switch in off else None


def _skipping_setting(command: Command, settings: dict[str, str]) -> str | None:
    """The setting or variable that skips the hooks, in words."""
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


def _changes_hooks(options: ParsedOptions) -> bool:
    """Whether a `git config` command writes a setting that decides which hooks run."""
    action, *rest = options.operands or [""]
    if action in ("set", "unset", "remove-section", "rename-section"):
        return any(map(_is_about_hooks, rest[:1]))
    reads = options.has("--get", "--get-all", "--get-regexp")
    removes = options.has("--unset", "--unset-all", "--remove-section", "--rename-section")
    return _is_about_hooks(action) and (removes or (bool(rest) and not reads))


def _moves_our_refs(name: str, options: ParsedOptions, stdin: str) -> bool:
    operands = options.operands
    if name == "update-ref" or (name == "symbolic-ref" and len(operands) > 1):
        return _OURS in (operands[0] if operands else stdin)
    if name == "fetch":
        return any(spec.partition(":")[2].startswith((f"{_OURS}plans/", f"{_OURS}*")) for spec in operands)
    if name != "push":
        return False
    forced = options.has("-f", "--force", "--force-with-lease", "-d", "--delete", "--prune")
    pushed = [spec for spec in operands if spec.rpartition(":")[2].lstrip("+").startswith(_OURS)]
    return any(forced or spec[0] in "+:" for spec in pushed)


def _removals(name: str, options: ParsedOptions, command: Command) -> Iterable[Effect]:
    """What `git rm`, `mv` and `clean` remove. A whole plan may be moved: the hooks follow a tracked plan."""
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
