"""Naming the setting behind a finding in the index, where this repository's own set-up explains it."""

import os
import shlex
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.rules.digests import RESULT_DIGEST
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.pre_commit_config import read_framework

UNIGNORE = "add `!**/.dwp/plans/` and `!**/.dwp/plans/**` to the end of .gitignore"


def ignore_rules(repo: Repo, paths: list[str]) -> list[str]:
    """A description of each ignore rule that would keep any of these paths out of a commit."""
    listed = "".join(f"./{path}\0" for path in paths)
    said = repo.fields("check-ignore", "-z", "-v", "--no-index", "--stdin", stdin=listed, allow=(1, 128))
    rules = dict.fromkeys(zip(said[::4], said[1::4], said[2::4], strict=True))
    return [f"the ignore rule {pattern} ({source}:{line})" for source, line, pattern in rules if pattern[0] != "!"]


def with_cause(repo: Repo, finding: Finding) -> Finding:
    """The finding, reworded if its file is ignored, is not staged, or is rewritten by another hook."""
    path, message = finding.subject, finding.message
    if path is None or not os.path.isfile(f"{repo.top}/{path}"):
        return finding
    if finding.absent:
        if rules := ignore_rules(repo, [path]):
            return finding._replace(message=f"{message} from the commit: {rules[0]} leaves it out", hint=UNIGNORE)
        return finding._replace(message=f"{message} from the commit", hint=f"git add {shlex.quote(path)}")
    with suppress(CannotCheck):
        if finding.rule == RESULT_DIGEST.name and (fixers := read_framework(repo.top).fixers([path])):
            return finding._replace(message=f"{message}; the hook {fixers[0]} rewrites this file")
    return finding
