"""A repository in the making, and what its maker knows of each commit."""

import shutil
from typing import NamedTuple

from delegation_audit.journal.records.seal import Seal
from delegation_audit.system import ssh
from harness import Git, ssh_key
from histories import work
from plans import sha256

ROOTS = (".", "pkg")


class Step(NamedTuple):
    """A branch has moved to a commit."""

    branch: str
    commit: str
    forged: bool = False
    waived: tuple[str, ...] = ()  # the rules whose findings in this commit a person accepts


class History:
    def __init__(self, scratch, chance, sealed):
        self.scratch, self.chance = scratch, chance
        self.git = Git.init(scratch / "shop", "--template=", "--initial-branch=main", hooks=False)
        self.signer = ssh_key(scratch / "key") if sealed else None
        self.steps, self.branch, self.made = [], "main", 0
        self.shelved = {}  # by name: a copy of a removed plan, and the folder that it was in
        self.unsealed = set()
        self.git.write("README.md")
        self.commit("Start")

    def folders(self):
        found = (file.parent for root in ROOTS for file in self.git.path.glob(f"{root}/.dwp/plans/*/contract.json"))
        return {folder.name: folder for folder in sorted(found)}

    def plan(self, name):
        return work.reopen(self.folders()[name])

    def new_plan(self):
        self.made += 1
        return work.new_plan(self.git.path / self.chance.choice(ROOTS), f"PLAN_{self.made:03d}_gift_cards")

    def commit(self, what, **facts):
        for name in self.folders().keys() - self.unsealed if self.signer else ():
            self._seal(self.plan(name))
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"{len(self.steps)}: {what}")
        self.note(**facts)

    def note(self, **facts):
        self.steps.append(Step(self.branch, self.git.text("rev-parse", "HEAD"), **facts))

    def _seal(self, plan):
        data = b"".join(file.read_bytes() for file in [*sorted(plan.dir.glob("journal-archive-*")), plan.journal])
        file, now = plan.dir / "journal.seal", "20260302090000Z"
        if not file.exists() or sha256(data) not in file.read_text():
            seal = Seal(plan.name, plan.seq, data.count(b"\n"), sha256(data), now)
            file.write_bytes(seal._replace(signature=ssh.sign(seal, str(self.scratch / "key"), "the key")).to_bytes())

    def switch(self, branch, start=None):
        self.git("checkout", "-q", *(["-b", branch, start] if start else [branch]))
        self.branch = branch

    def begin_merge(self, branch):
        self.git("merge", "-q", "--no-ff", "--no-commit", "-X", "no-renames", branch)

    def copy_of(self, plan):
        return shutil.copytree(plan.dir, self.scratch / f"copy-{self.chance.random()}", symlinks=True)

    def put_back(self, copy, folder):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(copy, folder, symlinks=True)

    def remove(self, plan):
        """Honestly: its delegations are closed in a commit before."""
        work.close_all(plan)
        self.commit(f"close {plan.name}")
        self.shelved[plan.name] = self.copy_of(plan), plan.dir
        shutil.rmtree(plan.dir)
        self.commit(f"remove {plan.name}")

    def other_root(self, plan):
        root = next(one for one in ROOTS if self.git.path / one != plan.root)
        return self.git.path / root / ".dwp/plans" / plan.name
