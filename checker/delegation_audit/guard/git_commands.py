"""Git commands that go round the hooks, move our refs or remove files. `sieve.py` has to know each word."""

import os
from collections.abc import Iterable

from delegation_audit.guard.call import Effect
from delegation_audit.guard.options import Command, Options, parse

_OURS = "refs/delegation-audit/"
_HOOKED = ("commit", "merge", "push", "pull", "am", "rebase", "cherry-pick", "revert")
_GLOBAL = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_VALUED = {
    "commit": "-m --message -F --file -C -c -t --author --date --trailer --fixup --squash",
    "merge": "-m --message -F --file -s -X",
    "push": "-o --push-option --repo",
    "config": "-f --file --type --default --comment",
    "update-ref": "-m",
    "clean": "-e --exclude",
}
_LEAVE_ON = "Run it with the hooks on, and put right what they report. If a hook is wrong, ask a person."
_LEAVE_REFS = "Use `delegation-audit checkpoint`, `publish`, `fetch`, `repair` or `restore`, or ask a person."


def effects(command: Command) -> Iterable[Effect]:
    settings = parse(command.words[1:], _GLOBAL, in_order=True)
    name, *words = settings.operands or [""]
    command = command._replace(cwd=os.path.join(command.cwd, *settings.values("-C")))
    options = parse(words, _VALUED.get(name, "").split(), attached="uS" if name == "commit" else "")
    if options.has("-h", "--help", "--dry-run") or (name in ("push", "clean", "rm", "mv") and options.has("-n")):
        return ()
    git_dir = [command.variables.get("GIT_DIR", ""), *settings.values("--git-dir")][-1]
    forbidden = command._replace(cwd=os.path.join(command.cwd, git_dir)).forbidden
    if name in _HOOKED and (way := _switch(name, options) or _setting(command, settings)):
        return forbidden(f"{way} skips the hooks that check this repository's plans", _LEAVE_ON)
    if name == "config" and _changes_hooks(options):
        if files := options.values("-f", "--file"):
            return command.writes(files)
        return forbidden("this setting decides whether git runs the hooks", "Leave it, or ask a person.")
    if _moves_our_refs(name, options, command.stdin):
        return forbidden(f"the refs under {_OURS} are the plans' baselines", _LEAVE_REFS)
    return _removals(name, options, command)


def _switch(name: str, options: Options) -> str | None:
    """Git takes any abbreviation that is not ambiguous, and the last of two opposites."""
    off = ("--no-verify", "--no-verif", "--no-veri", *["-n"] * (name in ("commit", "am")))
    said = [switch for switch, _ in options.given if switch in (*off, "--verify")]
    return f"`git {name} {said[-1]}`" if said and said[-1] in off else None


def _setting(command: Command, settings: Options) -> str | None:
    variables = command.variables
    keys = [value for name, value in variables.items() if name.startswith("GIT_CONFIG_KEY_")]
    keys += [value.partition("=")[0] for value in settings.values("-c", "--config-env")]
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
        return any(one.partition(":")[2].startswith((f"{_OURS}plans/", f"{_OURS}*")) for one in operands)
    forced = options.has("-f", "--force", "--force-with-lease", "-d", "--delete", "--prune")
    pushed = [one for one in operands if name == "push" and one.rpartition(":")[2].lstrip("+").startswith(_OURS)]
    return any(forced or one[0] in "+:" for one in pushed)


def _removals(name: str, options: Options, command: Command) -> Iterable[Effect]:
    """`git mv` of a whole plan is left alone: the hooks follow a tracked plan that moves."""
    if name == "mv" or (name == "rm" and not options.has("--cached")):
        return command.unlinks(options.operands, tree=options.has("-r"))
    if name == "clean" and options.has("-x", "-X"):
        # -X removes what a pattern matches, so there only a negated one spares anything.
        given = options.values("-e", "--exclude")
        spared = tuple(one.removeprefix("!") for one in given if one.startswith("!") == options.has("-X"))
        reaches_folders = options.has("-d") or bool(options.operands)
        removed = command.unlinks(options.operands or ["."], reaches_folders)
        return (one._replace(only_ignored=True, spared=spared) for one in removed)
    return ()
