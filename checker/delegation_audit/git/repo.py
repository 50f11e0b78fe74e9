"""A repository, and running git in it."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from delegation_audit.errors import CannotCheck

_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# Replace refs and grafts would show other commits than those that are pushed. LANGUAGE keeps messages readable to us.
_FIXED = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_GRAFT_FILE": f"{os.devnull}/none", "LANGUAGE": "en"}
_PATHSPEC_MODES = ("GIT_LITERAL_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS")


class GitFailed(CannotCheck):
    pass


class Commit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...] = ()
    delegations: tuple[str, ...] = ()  # the values of its Delegation trailers


class Repo:
    def __init__(self, folder: str | None = None, git_dir: bool = False) -> None:
        """With no folder, the repository that git's environment names, which in a hook has the index to judge."""
        self.env = {name: value for name, value in os.environ.items() if name not in _PATHSPEC_MODES} | _FIXED
        for name in _LOCATING:
            if name in self.env and folder:
                del self.env[name]
            elif self.env.get(name):
                self.env[name] = os.path.abspath(self.env[name])
        self.top = os.path.realpath(folder or ".")
        if git_dir:
            self.env["GIT_DIR"] = self.top
        facts = "--absolute-git-dir", "--git-common-dir", "--show-object-format", "--is-inside-work-tree", "--show-cdup"
        self.git_dir, common, self.hash_name, inside, *up = self.text("rev-parse", *facts).split("\n")
        self.common_dir = os.path.realpath(os.path.join(self.top, common))
        self.has_work_tree = inside == "true"
        self.top = os.path.realpath(os.path.join(self.top, *up)) if self.has_work_tree else self.top

    @staticmethod
    def around(folder: str | None = None) -> "Repo | None":
        """None outside git. A repository that git will not open is an error, not an absence."""
        try:
            return Repo(folder)
        except GitFailed as error:
            if "not a git repository (or any" in str(error):
                return None
            raise

    def start(self, *arguments: str, stderr: int = subprocess.PIPE, detached: bool = False) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *arguments],
                cwd=self.top,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=detached,
            )
        except FileNotFoundError as error:
            raise CannotCheck(f"could not run git: {error.filename} was not found") from None

    def run(self, *arguments: str, stdin: bytes = b"", allow: tuple[int, ...] = (), detached: bool = False) -> bytes:
        """Git's output. An exit code in `allow` is no failure."""
        process = self.start(*arguments, detached=detached)
        output, errors = process.communicate(stdin)
        if process.returncode and process.returncode not in allow:
            command = next(word for word in arguments if word[0] != "-" and "=" not in word)
            raise GitFailed(f"git {command} failed: {' '.join(errors.decode(errors='replace').split())}")
        return output

    def text(self, *arguments: str, stdin: str = "", allow: tuple[int, ...] = ()) -> str:
        return os.fsdecode(self.run(*arguments, stdin=os.fsencode(stdin), allow=allow)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: str = "", allow: tuple[int, ...] = ()) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.run(*arguments, stdin=os.fsencode(stdin), allow=allow)).split("\0")[:-1]

    def config(self, name: str, kind: str | None = None) -> str | None:
        return self.text("config", *([f"--type={kind}"] if kind else []), "--get", name, allow=(1,)) or None

    def resolve(self, revision: str) -> str | None:
        return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", revision, allow=(1,)) or None

    def refs(self, *patterns: str) -> dict[str, str]:
        lines = self.text("for-each-ref", "--format=%(refname) %(objectname)", *patterns).split("\n")
        return {name: target for name, _, target in (line.partition(" ") for line in lines if line)}

    def commits(self, revisions: list[str], *options: str) -> list[Commit]:
        """Parents first. `revisions` are object ids or full ref names, with ^ before those to leave out."""
        form = "--format=%x00%H %T %P%n%(trailers:key=Delegation,valueonly,unfold)"
        order = "--topo-order", "--reverse", "--no-commit-header"
        output = self.text("rev-list", form, *order, *options, "--stdin", stdin="".join(r + "\n" for r in revisions))
        commits = []
        for record in output.split("\0")[1:]:
            head, *trailers = record.split("\n")
            own, tree, *parents = head.split()
            names = (name.strip() for name in trailers)
            commits.append(Commit(own, tree, tuple(parents), tuple(dict.fromkeys(filter(None, names)))))
        return commits

    def commit(self, revision: str) -> Commit | None:
        """None if the revision is unknown here, or is no commit once its tags are peeled."""
        found = self.resolve(revision + "^{commit}")
        return self.commits([found], "--no-walk")[0] if found else None

    @cached_property
    def head(self) -> Commit | None:
        return self.commit("HEAD")

    @cached_property
    def branch(self) -> str:
        return self.text("symbolic-ref", "--quiet", "HEAD", allow=(1,))

    def merge_base(self, *commits: str) -> str | None:
        return self.text("merge-base", "--octopus", *commits, allow=(1,)) or None

    def diffs(self, commits: Iterable[str], *options: str) -> Iterator[tuple[str, str, str]]:
        """Each commit with each path that it changes, and git's modes and ids. A rename is both of its sides."""
        raw = "--stdin", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"
        fields = iter(self.fields("diff-tree", *raw, *options, stdin="".join(commit + "\n" for commit in commits)))
        current = ""
        for field in fields:
            if field.startswith(":"):
                yield current, next(fields), field
            else:
                current = field

    def changed_paths(self, commits: Iterable[str]) -> dict[str, list[str]]:
        """For each commit, the paths that differ from every parent."""
        paths: dict[str, list[str]] = {commit: [] for commit in commits}
        for commit, path, _ in self.diffs(paths, "-c", "--root") if paths else ():
            paths[commit].append(path)
        return paths

    def state_file(self, name: str) -> str:
        """A file such as MERGE_HEAD or SQUASH_MSG; empty if there is none."""
        try:
            with open(f"{self.git_dir}/{name}", encoding="utf-8", errors="replace") as file:
                return file.read()
        except FileNotFoundError:
            return ""


def user_config(name: str) -> str | None:
    found = subprocess.run(["git", "config", "--get", name], cwd="/", capture_output=True, check=False)
    return os.fsdecode(found.stdout).strip() or None
