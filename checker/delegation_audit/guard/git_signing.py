"""Which git commands can sign, and what their command line says about signing. `prefilter.py` must list each."""

import os
from collections.abc import Iterable

from delegation_audit.guard.call import Signing
from delegation_audit.guard.options import Command, ParsedOptions

_MAKES_NO_COMMIT = ("--abort", "--quit", "--edit-todo", "--show-current-patch")
_RESUMES = ("--continue", "--skip")
_MAKES_NO_TAG = ("-l", "--list", "-d", "--delete", "-v", "--verify", "-n", "--points-at")
_FILTERS_TAGS = ("--contains", "--no-contains", "--merged", "--no-merged")


def effects(name: str, options: ParsedOptions, command: Command, settings: dict[str, str]) -> Iterable[Signing]:
    """The signing that `git NAME` may do. `settings` are those that the command line gives to git."""
    if not command.knows("."):
        return []
    signing = Signing(os.path.realpath(command.cwd), f"git {name}", tuple(settings.items()))
    if name == "tag":
        return _for_tag(signing, options)
    if _makes_no_commit(name, options):
        return []
    signing = signing._replace(resumes=options.has(*_RESUMES) and name in ("rebase", "cherry-pick", "revert"))
    for switch, key in reversed(options.given):
        if switch == "-S" or _abbreviates(switch, "--gpg-sign"):
            return [signing._replace(key=key)]
        if _abbreviates(switch, "--no-gpg-sign") and not signing.resumes:
            return []
    return [] if name == "commit-tree" else [signing._replace(only_if=("commit.gpgSign",))]


def _makes_no_commit(name: str, options: ParsedOptions) -> bool:
    if options.has(*_MAKES_NO_COMMIT):
        return True
    if name == "subtree":
        merges = options.operands[:1] in (["merge"], ["pull"]) or options.has("--rejoin")
        return not merges
    if name in ("merge", "pull") and options.last("--ff-only", "--ff", "--no-ff") == "--ff-only":
        return True
    if name == "merge":
        return options.has("--squash") or options.last("--commit", "--no-commit") == "--no-commit"
    return name in ("cherry-pick", "revert") and options.last("--commit", "--no-commit", "-n") in ("--no-commit", "-n")


def _for_tag(signing: Signing, options: ParsedOptions) -> Iterable[Signing]:
    if not options.operands or options.has(*_MAKES_NO_TAG, *_FILTERS_TAGS):
        return []
    if keys := options.values("-u", "--local-user"):
        return [signing._replace(key=keys[-1])]
    asked = options.last("-s", "--sign", "--no-sign")
    if asked in ("-s", "--sign"):
        return [signing]
    only_if = [] if asked else ["tag.gpgSign"]
    if options.has("-m", "--message", "-F", "--file") and not options.has("-a", "--annotate"):
        only_if.append("tag.forceSignAnnotated")
    return [signing._replace(only_if=tuple(only_if))] if only_if else []


def _abbreviates(switch: str, name: str) -> bool:
    return "g" in switch and name.startswith(switch)
