"""Committing the files of submissions."""

import hashlib
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import lookup
from delegation_audit.protect.judge import Judgement
from delegation_audit.system.git.repo import GitFailed, Repo
from delegation_audit.system.writing import write_whole
from delegation_audit.trust.formats.submission import FOLDER, Submission


def free_path(judgement: Judgement, submission: Submission) -> str:
    """A path for a new submission. No two branches add the same one, and a reopened task's is not the earlier one.

    Each month has a folder, or every tree would list all submissions so far.
    """
    trees = judgement.repo.tree(judgement.old), judgement.repo.tree(judgement.new)
    number, month = 0, time.strftime("%Y-%m", time.gmtime(judgement.now))
    while True:
        digest = hashlib.sha256(submission.to_bytes() + f"{judgement.old} {number}".encode()).hexdigest()
        path = f"{FOLDER}/{month}/{submission.plan}-{digest[:12]}.json"
        if not any(lookup(tree, path) for tree in trees):
            return path
        number += 1


def commit_submissions(repo: Repo, added: Mapping[str, Submission], removed: Collection[str]) -> None:
    """Commits those files alone, unsigned: a submission comes from the agent, whatever key git would sign it with."""
    for folder in (FOLDER, *map(os.path.dirname, added)):
        if os.path.realpath(f"{repo.top}/{folder}") != f"{repo.top}/{folder}":
            raise CannotCheck(f"nothing was submitted: {folder} is not a real folder. Remove the link")
    names = [f"{submission.plan}/{task}" for submission in added.values() for task in submission.tasks]
    message = f"Submit {names[0]}" if len(names) == 1 else "\n".join([f"Submit {len(names)} tasks", "", *names])
    message = message if names else "Take a submission back"
    gone = [f":(literal){path}" for path in removed]
    os.makedirs(f"{repo.top}/{FOLDER}", exist_ok=True)
    try:
        for path, submission in added.items():
            write_whole(f"{repo.top}/{path}", [submission.to_bytes()], f"{repo.top}/{FOLDER}")
        if added:
            repo.run("add", "--force", "--sparse", "--chmod=-x", "--", *added)
        if removed:
            repo.run("rm", "--quiet", "--force", "--sparse", "--", *gone)
        repo.run("commit", "--quiet", "--no-gpg-sign", "--message", message, "--only", "--", *added, *gone)
    except GitFailed as error:
        with suppress(GitFailed):
            repo.run("rm", "--quiet", "--force", "--sparse", "--cached", "--ignore-unmatch", "--", *added)
        if removed:
            repo.run("checkout", "--quiet", "HEAD", "--", *gone, allow=(1,))
        for path in added:
            with suppress(FileNotFoundError):
                os.unlink(f"{repo.top}/{path}")
        raise CannotCheck(f"nothing was submitted: {error}") from None
