"""Puts a history to every hook and to `check`, and holds each answer to the reference and to what its maker knows."""

import io
import json
import random
import re
import shutil
import sys
from contextlib import chdir, redirect_stdout

import pytest

from delegation_audit.cli import app
from delegation_audit.hooks.main import _run
from delegation_audit.journal.records.policy import Policy
from harness import Git
from histories.forgeries import ANY_RULE
from histories.generator import generate
from histories.reference import Reference
from plans import write

CACHES = ("warm", "cold", "damaged")
NO_COMMIT = "0" * 40
_ERROR = re.compile(r"error\[([a-z-]+)\].*?fingerprint: (\w+)", re.S)


def try_history(scratch, seed, forgery=None, cache="warm", episodes=3, real=False):
    """With `real`, git itself runs the server's hook. Returns how many answers were compared."""
    chance = random.Random(seed)
    trial = Trial(generate(scratch, chance, episodes, forgery), chance, cache, real)
    trial.commits()
    trial.pushes()
    return trial.answers


def in_process(folder, command, stdin=""):
    with chdir(folder), redirect_stdout(io.StringIO()) as said, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return command(), said.getvalue()


class Trial:
    def __init__(self, history, chance, cache, real):
        self.steps, self.shop, self.chance, self.cache, self.real = history.steps, history.git, chance, cache, real
        signers = (f"lead {history.signer}",) if history.signer else ()
        self.reference, self.answers = Reference(self.shop, Policy(signers=signers)), 0
        self.explained = self.reference.explained(step.commit for step in self.steps)
        self.forged = {step.commit for step in self.steps if step.forged}
        self.waived = {
            (rule, mark)
            for step in self.steps
            for rule, mark in self.reference.of_commit(step.commit)
            if step.waived == ANY_RULE or rule in step.waived
        }
        policy = f"[seals]\nallowed_signers = {json.dumps(signers)}\n" * bool(signers)
        policy += "".join(f'[[waivers]]\nfingerprint = "{mark}"\nreason = "Seen"\n' for _, mark in self.waived)
        self.server = Git.init(history.scratch / "server.git", "--bare", "--initial-branch=main", hooks=real)
        self.policy = str(write(self.server.path / "delegation-audit.toml", policy))
        self.shop("remote", "add", "origin", self.server.path)

    def hold(self, who, answer, expected, commits=()):
        """`commits` are those that the answer is about."""
        (code, said), expected = answer, expected - self.waived
        story = f"{who}: expected {sorted(expected)}, and it said\n{said}"
        assert code == bool(expected), story
        assert expected - self.explained <= set(_ERROR.findall(said)) <= expected, story
        if self.forged.intersection(commits):
            assert code == 1, f"a forgery passed. {story}"
        elif commits and not any(self.forged & self.reference.ancestors(one) for one in commits):
            assert code == 0, f"honest work was refused. {story}"
        self.answers += 1

    def hook(self, repo, name, *arguments, stdin=""):
        self.disturb(repo.path / ("" if repo is self.server else ".git") / "delegation-audit/cache")
        return in_process(repo.path, lambda: _run(name, ["--policy", self.policy, *arguments]), stdin)

    def check(self, *arguments):
        return in_process(self.shop.path, lambda: app.run(["check", "--policy", self.policy, *arguments]))

    def disturb(self, folder):
        if self.cache == "cold":
            shutil.rmtree(folder, ignore_errors=True)
        files = sorted(folder.glob("*")) if self.cache == "damaged" else []
        for file in (one for one in files if self.chance.random() < 0.5):
            data, other = file.read_bytes(), self.chance.choice(files).read_bytes()
            cut = data[: self.chance.randrange(len(data) + 1)]
            file.write_bytes(self.chance.choice([cut, other, data.replace(b"error", b"off"), data.replace(b"1", b"2")]))

    def commits(self):
        """Makes each commit again, up to where git would run its hook."""
        reference = self.reference
        for number, commit in enumerate(dict.fromkeys(step.commit for step in self.steps[1:]), 1):
            head, *merging = reference.parents[commit]
            self.shop("update-ref", "--no-deref", "HEAD", head)
            self.shop("read-tree", "--reset", "-u", commit)
            merge_head = write(self.shop.path / ".git/MERGE_HEAD", "".join(one + "\n" for one in merging))
            brought = reference.new_commits(commit, [head])
            expected = reference.of_push(commit, [head])
            self.hold(f"pre-commit of {commit}", self.hook(self.shop, "pre-commit"), expected, brought)
            every = reference.of_commit(commit) | reference.standing(commit)
            if (number + len(self.steps)) % 3 == 0 and not merging:
                self.hold(f"check before {commit}", self.check(), reference.on_disk(commit))
            elif self.chance.random() < 0.3:
                source = self.chance.choice([["--staged"], ["--rev", commit]])
                self.hold(f"check {source[0]} of {commit}", self.check(*source), every, [commit])
            merge_head.unlink()
        self.shop("checkout", "-q", "-f", "main")

    def pushes(self):
        """Until one is refused."""
        had, often = {}, self.chance.choice([0.1, 0.3, 0.7])
        for step in self.steps:
            if step in (self.steps[0], self.steps[-1]) or self.chance.random() < often:
                if not self.push(step, had):
                    return
                had[step.branch] = step.commit
        assert not self.forged

    def push(self, step, had):
        reference, tip, ref = self.reference, step.commit, f"refs/heads/{step.branch}"
        old, who = had.get(step.branch, NO_COMMIT), f"of {tip} to {step.branch}, onto {had}"
        expected, commits = reference.of_push(tip, had.values()), reference.new_commits(tip, had.values())
        if "main" in had:
            answer, target = self.check("--range", f"{had['main']}..{tip}"), [had["main"]]
            if step.branch == "main" or not self.forged:  # a range also answers for the merge to come
                self.hold(f"range {who}", answer, reference.of_push(tip, target), reference.new_commits(tip, target))
        answer = self.hook(self.shop, "pre-push", "origin", stdin=f"{ref} {tip} {ref} {old}\n")
        self.hold(f"pre-push {who}", answer, expected, commits)
        if not self.real:
            self.shop("push", "-q", "origin", f"+{tip}:refs/arriving/tip")
            answer = self.hook(self.server, "pre-receive", stdin=f"{old} {tip} {ref}\n")
        if self.real or not answer[0]:
            done = self.shop("push", "origin", f"{tip}:{ref}", expect=None)
            answer = (done.returncode, done.out) if self.real else answer
        self.hold(f"the server {who}", answer, expected, commits)
        return not answer[0]
