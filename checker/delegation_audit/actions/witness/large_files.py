"""Putting the content of Git LFS files in place of their pointers."""

import os
import re
import shutil

from delegation_audit.actions.witness.clone import ScratchClone
from delegation_audit.actions.witness.remotes import FetchSource
from delegation_audit.errors import CannotCheck

_LISTED_OBJECT = re.compile(r"^([0-9a-f]{64}) ", re.MULTILINE)


def fill_large_files(
    clone: ScratchClone, commit: str, base: str | None, local_git_dir: str | None, remote: FetchSource
) -> None:
    """Replaces a checkout's LFS pointers with their content, from the witness's own clone or else from the remote."""
    if not clone.git("ls-files", "--", ":(attr:filter=lfs)"):
        return
    if not shutil.which("git-lfs"):
        return  # a developer's clone on this machine would have the pointers too
    wanted = set(_LISTED_OBJECT.findall(clone.git("lfs", "ls-files", "--long")))
    missing = [oid for oid in wanted if not _copy_object(oid, local_git_dir, f"{clone.folder}/.git")]
    if missing:
        _fetch(clone, commit, base, remote)
    clone.git("lfs", "install", "--local", "--skip-repo")
    clone.git("lfs", "checkout")


def _copy_object(oid: str, source_git_dir: str | None, target_git_dir: str) -> bool:
    name = f"lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
    if source_git_dir is None or not os.path.isfile(f"{source_git_dir}/{name}"):
        return False
    os.makedirs(os.path.dirname(f"{target_git_dir}/{name}"), exist_ok=True)
    shutil.copyfile(f"{source_git_dir}/{name}", f"{target_git_dir}/{name}")
    return True


def _fetch(clone: ScratchClone, commit: str, base: str | None, remote: FetchSource) -> None:
    """Fetches a commit's LFS objects into the clone.

    A .lfsconfig says where the server is. So the fetch runs in an empty repository, which has the base's file or none.
    """
    if remote.url is None:
        raise CannotCheck("could not make a checkout: files in Git LFS are missing. Run `git lfs fetch` in this clone")
    empty = clone._replace(folder=clone.scratch.new_path("lfs"))
    empty.init()
    with open(f"{empty.folder}/.git/objects/info/alternates", "wb") as alternates:
        alternates.write(os.fsencode(f"{clone.folder}/.git/objects\n"))
    os.makedirs(f"{clone.folder}/.git/lfs/objects", exist_ok=True)
    os.mkdir(f"{empty.folder}/.git/lfs")
    os.symlink(f"{clone.folder}/.git/lfs/objects", f"{empty.folder}/.git/lfs/objects")
    if base and (settings := clone.resolve(f"{base}:.lfsconfig")):
        with open(f"{empty.folder}/.lfsconfig", "wb") as file:
            file.write(os.fsencode(clone.git("cat-file", "blob", settings)))
    empty.git("config", "--", "remote.origin.url", remote.url)
    empty.git("lfs", "fetch", "origin", commit, env=remote.env)
