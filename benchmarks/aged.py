"""Builds a server and a clone on which many plans have landed, with real signatures and without running the product.

Each plan is ignored by git, and published as a checkpoint with an approval whose base is main's tip of that time.
It lands as four commits, of which the last adds its submission. A witness has signed a statement for each commit,
and the server has recorded the landing.
"""

import argparse
import base64
import hashlib
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from delegation_audit.journal.records.approval import Approval, Opening
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.protect.landings.chain import chain_ref
from delegation_audit.store.refs import PLANS, STATEMENTS
from delegation_audit.system import ssh
from delegation_audit.system.clock import signing_time, utc
from delegation_audit.trust.formats.landing import Landing
from delegation_audit.trust.formats.statement import PASSED, Conditions, ContractRef, Envelope, Result, Statement
from delegation_audit.trust.formats.submission import FOLDER, Submission
from workloads import Plan, git, ssh_key

MAIN = "refs/heads/main"
WORK = "refs/heads/work"
MODULES = 300  # the files under src/api/, which the plans change in turn
_ONE_TASK = {"api": ["src/api/"]}  # so that a landing finishes its plan
_SECONDS_PER_PLAN = 10  # so that no approval has expired


class Aged(NamedTuple):
    server: Path  # bare, with its own copy of the policy and with no hooks
    clone: Path  # it has fetched no records. Its config names both keys
    updates: list[tuple[str, str]]  # main's old and new tip, for each landed plan
    pending: tuple[str, str] | None  # the same, for the plan that has yet to land
    keys: Path  # the folder of the private keys `approval` and `witness`


class Key:
    """An Ed25519 key that signs as `ssh-keygen -Y sign` does."""

    def __init__(self, path):
        self.signer_line = ssh_key(path)
        self._private = load_ssh_private_key(path.read_bytes(), None)
        self._public = base64.b64decode(self.signer_line.split()[2])

    def sign(self, document):
        """See OpenSSH's PROTOCOL.sshsig."""
        about = _ssh_strings(document.namespace.encode(), b"", b"sha512")
        signed = self._private.sign(b"SSHSIG" + about + _ssh_strings(hashlib.sha512(document.message()).digest()))
        blob = b"SSHSIG\0\0\0\1" + _ssh_strings(self._public) + about
        text = base64.b64encode(blob + _ssh_strings(_ssh_strings(b"ssh-ed25519", signed))).decode()
        lines = [text[start : start + 70] for start in range(0, len(text), 70)]
        return "\n".join(["-----BEGIN SSH SIGNATURE-----", *lines, "-----END SSH SIGNATURE-----", ""])


def _ssh_strings(*strings):
    return b"".join(len(string).to_bytes(4) + string for string in strings)


class Tip(NamedTuple):
    commit: str
    tree: str


class _History:
    """Writes the server's objects through one `git fast-import`, and notes the refs that it is to have."""

    def __init__(self, importer, keys, started):
        self._importer = importer
        self._approver, self._witness = Key(keys / "approval"), Key(keys / "witness")
        self._now = started
        self.refs = {}
        self._marks = {}  # by commit. fast-import knows those that it has just made by no other name
        self.policy = (
            f"[approvals]\nallowed_signers = {json.dumps([self._approver.signer_line])}\n"
            f"[witness]\nallowed_signers = {json.dumps([self._witness.signer_line])}\n"
            f'[protect]\nrefs = ["{MAIN}"]\n'
        )
        files = {".delegation-audit.toml": self.policy, ".gitignore": ".dwp/\n", "Makefile": "test:\n\ttest -d src\n"}
        files |= {f"src/api/module{number}.py": "print()\n" for number in range(MODULES)}
        self.tip = self._commit_on_main("Start the shop", {path: text.encode() for path, text in files.items()})

    def deliver(self, plan, number):
        """Returns the tips before and after."""
        base = self.tip
        self._now += _SECONDS_PER_PLAN
        self._publish(plan, base)
        for step in range(3):
            files = {f"src/api/module{(3 * number + step) % MODULES}.py": b"print(%d, %d)\n" % (number, step)}
            self.tip = self._commit_on_main(f"Work on gift cards\n\nDelegation: {plan.name}/d1", files)
            self._attest(plan, base)
        month = f"{2020 + number // 1200}-{number // 100 % 12 + 1:02d}"  # a hundred plans land in each
        submission = Submission(plan.name, "", plan.first_id, ("T-api",)).to_bytes()
        path = f"{FOLDER}/{month}/{plan.name}-{hashlib.sha256(submission).hexdigest()[:12]}.json"
        self.tip = self._commit_on_main(f"Submit {plan.name}/T-api", {path: submission})
        self._attest(plan, base)
        return base.commit, self.tip.commit

    def record_landing(self, plan, old, new):
        """As the server's hooks would. It follows `deliver`."""
        records = {ref: self.refs[ref] for ref in (plan.ref, STATEMENTS.local + self.tip.tree)}
        previous = self.refs.get(chain_ref(MAIN))
        landing = Landing(MAIN, old, new, old, signing_time(self._now), "passed", records=records, previous=previous)
        self._record(chain_ref(MAIN), f"Land {new}", {"landing.json": landing.to_bytes()}, landing.kept)

    def _publish(self, plan, base):
        opening = Opening(MAIN, base.commit, ("T-api",))
        approval = Approval(plan.name, "", plan.first_id, signing_time(self._now), openings=(opening,))
        approval = approval._replace(signature=self._approver.sign(approval))
        plan.put(f"approvals/{approval.file_name(1)}", approval.to_bytes())
        files = {str(file.relative_to(plan.root)): file.read_bytes() for file in plan.dir.rglob("*") if file.is_file()}
        self._record(plan.ref, f"Checkpoint {plan.name} at seq {plan.seq}\n\nCheckpoint-Format: 1", files)

    def _attest(self, plan, base):
        result = Result(ContractRef(plan.name, "", plan.first_id), "T-api", "AC-api", "make test", PASSED, 0, "0" * 64)
        conditions = Conditions(base.commit, base.tree, WitnessSettings(), None, "sandbox")
        statement = Statement(self.tip.tree, self.tip.commit, utc(self._now), True, [result], conditions)
        envelope = Envelope(statement.to_bytes(), statement)
        signature = self._witness.sign(envelope)
        data = envelope._replace(signature=signature).to_bytes(ssh.key_id(signature))
        files = {f"{hashlib.sha256(data).hexdigest()}.dsse.json": data}
        self._record(STATEMENTS.local + self.tip.tree, f"Witness {self.tip.tree}", files)

    def _commit_on_main(self, message, files):
        commit = self._commit(MAIN, "B <b@example.com>", message, files)
        return Tip(commit, self._ask(f'ls {self._marks[commit]} ""').split()[2])

    def _record(self, ref, message, files, parents=()):
        """By way of a scratch ref, since fast-import would write each ref as a file of its own."""
        who = "delegation-audit <delegation-audit@localhost>"
        self.refs[ref] = self._commit("refs/scratch", who, message, files, parents)
        self._importer.stdin.write(b"reset refs/scratch\n\n")

    def _commit(self, ref, who, message, files, parents=()):
        write, mark = self._importer.stdin.write, f":{len(self._marks) + 1}"
        write(f"commit {ref}\nmark {mark}\ncommitter {who} {self._now} +0000\ndata <<END\n{message}\nEND\n".encode())
        write("".join(f"merge {self._marks[parent]}\n" for parent in parents).encode())
        for path, data in files.items():
            write(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data))
        commit = self._ask(f"\nget-mark {mark}")
        self._marks[commit] = mark
        return commit

    def _ask(self, command):
        self._importer.stdin.write(f"{command}\n".encode())
        self._importer.stdin.flush()
        return self._importer.stdout.readline().decode().strip()


def plan_name(number):
    return f"PLAN_{number:05d}_gift_cards"


def build(root, plans, on_disk=False, pending=False):
    """Makes `server.git`, `clone` and `keys` in a folder.

    With `on_disk` the clone is the author's: it has every plan's folder and local checkpoint.
    With `pending` one more plan is published and witnessed but has not landed. The clone has its folder and its
    checkpoint, and is on its branch `work`, which the server has too.
    """
    root = Path(root).resolve()
    server, clone, keys, drafts = root / "server.git", root / "clone", root / "keys", root / "drafts"
    keys.mkdir(parents=True)
    git(root, "init", "-q", "--bare", "--initial-branch=main", server)
    command = ["git", "-c", "core.compression=1", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"]
    with subprocess.Popen(command, cwd=server, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as importer:
        history = _History(importer, keys, int(time.time()) - (plans + 2) * _SECONDS_PER_PLAN)
        updates, kept = [], []
        for number in range(plans):
            plan = Plan(drafts, plan_name(number), surfaces=_ONE_TASK).worked()
            updates.append(history.deliver(plan, number))
            history.record_landing(plan, *updates[-1])
            if on_disk:
                kept.append(plan.ref)
            else:
                shutil.rmtree(plan.dir)
        history.refs[MAIN], to_land = history.tip.commit, None
        if pending:
            plan = Plan(drafts, plan_name(plans), surfaces=_ONE_TASK).worked()
            to_land = history.deliver(plan, plans)
            history.refs[WORK] = history.tip.commit
            kept.append(plan.ref)
        importer.stdin.write(f"reset {MAIN}\n\n".encode())
        importer.communicate()
    (server / "packed-refs").write_text("".join(f"{tip} {ref}\n" for ref, tip in sorted(history.refs.items())))
    git(server, "pack-refs", "--all")  # for the header that lets git search the file by halves
    (server / "delegation-audit.toml").write_text(history.policy)

    git(root, "clone", "-q", "--no-local", "--branch", "work" if pending else "main", server, clone)
    for name in ("approval", "witness"):
        git(clone, "config", f"delegationAudit.{name}Key", keys / name)
    if kept:
        (drafts / ".dwp").rename(clone / ".dwp")
        wanted = f"{PLANS.local}*" if on_disk else kept[0]
        git(clone, "fetch", "-q", "--no-write-fetch-head", "--no-auto-gc", "origin", f"{wanted}:{wanted}")
        git(clone, "pack-refs", "--all")
    shutil.rmtree(drafts, ignore_errors=True)
    return Aged(server, clone, updates, to_land, keys)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("plans", type=int)
    parser.add_argument("--on-disk", action="store_true", help="leave every plan in the clone")
    parser.add_argument("--pending", action="store_true", help="add a plan that has yet to land")
    options = parser.parse_args()
    for old, new in build(options.folder, options.plans, options.on_disk, options.pending).updates:
        print(old, new)
