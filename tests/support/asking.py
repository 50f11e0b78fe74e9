"""Requests as anyone who can push could write them, and the inbox as a program reads it."""

import json
import os
import time

REQUESTS = "refs/delegation-audit/requests/"


def commit_of_request(repo, commit, data, file=".delegation-audit-request.json"):
    blob = repo.text("hash-object", "-w", "--stdin", stdin=data)
    tree = repo.text("mktree", stdin=repo.text("ls-tree", commit) + f"\n100644 blob {blob}\t{file}\n")
    return repo.text("commit-tree", "-m", "Ask", "-p", commit, tree)


def request_by_hand(repo, commit="HEAD", ahead=0, **fields):
    """Writes a request, and returns the refspec that pushes it. The clock is `ahead` by some seconds."""
    commit = repo.text("rev-parse", commit)
    sent_at = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + ahead))
    said = {"version": 2, "key": os.urandom(8).hex(), "sent_at": sent_at, "ref": "refs/heads/main", "commit": commit}
    said |= {"lands": False, "signoffs": [], "log": None, "declined": None} | fields
    return f"{commit_of_request(repo, commit, json.dumps(said))}:{REQUESTS}{said['key']}-{said['sent_at']}"


def inbox(repo, **options):
    return json.loads(repo.cli("approve", "--list", "--format", "json", **options).stdout)


def waiting_changes(repo, **options):
    return [item for item in inbox(repo, **options)["waiting"] if item["kind"] == "change"]
