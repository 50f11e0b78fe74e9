"""A repository, and running git in it."""

import copy
import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.changes import PathChange
from delegation_audit.system import keep_exit_codes
from delegation_audit.system.git.objects import Objects, StoredCommit, Tree, end_process
from delegation_audit.system.git.trees import RAW, Difference, TreeDiffs
from delegation_audit.system.git.trees import sides_in as sides_in

T = TypeVar("T")
ASK_BRANCH = "symbolic-ref", "--quiet", "HEAD"
_ASK_FACTS = (
    *("rev-parse", "--absolute-git-dir", "--git-common-dir"),
    *("--show-object-format", "--is-inside-work-tree", "--show-cdup"),
)
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# Replace refs and grafts would show other commits than those that are pushed. LANGUAGE keeps messages readable to us.
_FIXED = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_GRAFT_FILE": f"{os.devnull}/none", "LANGUAGE": "en"}
# The settings that would change what plumbing prints.
_SETTINGS = ("-c", "i18n.logOutputEncoding=UTF-8", "-c", "color.ui=never", "-c", "color.remote=never")
_PATHSPEC_MODES = ("GIT_LITERAL_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS")
TRAILER = re.compile(r"([A-Za-z0-9-]+)[ \t]*:[ \t]*(.*)")
_COMMENT_MARKS = tuple("#;@!$%^&|:")  # those that core.commentChar=auto picks from


class GitFailed(CannotCheck):
    pass


def trailer_values(message: str, key: str) -> tuple[str, ...]:
    """The values of one trailer, from a message's last paragraph after the subject.

    Among prose, only single words count. Git's own reading of trailers bends to each user's `trailer.*` settings.
    """
    paragraphs = [part.split("\n") for part in re.split(r"\n\s*\n", message.strip())]
    blocks = ([line for line in lines if not line.startswith(_COMMENT_MARKS)] for lines in reversed(paragraphs[1:]))
    lines = re.sub(r"\n[ \t]+", " ", "\n".join(next(filter(None, blocks), []))).split("\n")
    matches = [TRAILER.fullmatch(line.rstrip()) for line in lines]
    given = [match[2] for match in matches if match and match[1].lower() == key.lower() and match[2]]
    only_trailers = all(matches)
    return tuple(dict.fromkeys(value for value in given if only_trailers or " " not in value))


class Commit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...] = ()
    message: str = ""

    @property
    def delegations(self) -> tuple[str, ...]:
        """The values of the commit's `Delegation:` trailers."""
        return trailer_values(self.message, "Delegation") if "delegation" in self.message.lower() else ()


class Repo:
    """A git repository: where it is, and the commands that we run in it."""

    def __init__(self, folder: str | None = None, git_dir: bool = False) -> None:
        """Opens the repository around a folder, or with `git_dir` the one whose git directory it is.

        With no folder, it is the repository that git's environment names, which in a hook has the index to check.
        """
        keep_exit_codes()
        self.env = {name: value for name, value in os.environ.items() if name not in _PATHSPEC_MODES} | _FIXED
        for name in _LOCATING:
            if name in self.env and folder:
                del self.env[name]
            elif self.env.get(name):
                self.env[name] = os.path.abspath(self.env[name])
        self.top = os.path.realpath(folder or ".")
        self._early: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}
        self._kept: dict[Callable[[Repo], Any], Any] = {}
        if git_dir:
            self.env["GIT_DIR"] = self.top
        try:
            facts = self.text(*_ASK_FACTS)
        except GitFailed as error:
            if "safe.bareRepository" not in str(error):
                raise
            self.env["GIT_DIR"] = self._bare_repository()
            facts = self.text(*_ASK_FACTS)
        self.git_dir, common, self.hash_name, inside, *up = facts.split("\n")
        self.common_dir = os.path.realpath(os.path.join(self.top, common))
        self.has_work_tree = inside == "true"
        self.top = os.path.realpath(os.path.join(self.top, *up)) if self.has_work_tree else self.top

    def _bare_repository(self) -> str:
        """The bare repository around `top`, which git finds but will not open under safe.bareRepository=explicit.

        That setting is against a repository that came as files of a checkout, with commands in its config. So one
        that lies in a work tree, or claims one, stays closed. Git still checks who owns it.
        """
        ask = "-c", "safe.bareRepository=all", "rev-parse", "--is-bare-repository", "--absolute-git-dir"
        is_bare, _, found = self.text(*ask).partition("\n")
        outer = Repo.around(os.path.dirname(found))
        if outer and outer.has_work_tree:
            fault = f"lies inside the checkout {outer.top}"
        elif is_bare != "true":
            fault = "claims a work tree"
        else:
            return found
        raise CannotCheck(
            f"git does not trust {found}, which looks like a bare repository and {fault}. A person who knows where it "
            "came from can name it with GIT_DIR"
        )

    @staticmethod
    def here(folder: str | None = None) -> "Repo":
        """The repository around a folder. Raises CannotCheck outside git."""
        if repo := Repo.around(folder):
            return repo
        raise CannotCheck("this needs a git repository, and there is none here")

    @staticmethod
    def around(folder: str | None = None) -> "Repo | None":
        """The repository around a folder, or None outside git. One that git will not open is an error."""
        try:
            return Repo(folder)
        except GitFailed as error:
            if "not a git repository (or any" in str(error):
                return None
            raise

    @cached_property
    def objects(self) -> Objects:
        return Objects(self)

    def kept(self, make: "Callable[[Repo], T]") -> T:
        """The object that `make` builds for this repository.

        It is built once, so that its caches serve every caller.
        """
        if make not in self._kept:
            self._kept[make] = make(self)
        return cast(T, self._kept[make])

    def with_env(self, env: dict[str, str]) -> "Repo":
        """The same repository with another environment for git.

        The copy may see other objects, so it shares no running git and no cache with the original.
        """
        other = copy.copy(self)
        other.env, other.objects, other._kept, other._early = env, Objects(other), {}, {}
        return other

    @property
    def is_linked(self) -> bool:
        """Whether this is a linked worktree, as `git worktree add` makes."""
        return self.has_work_tree and not os.path.samefile(self.git_dir, self.common_dir)

    def tree(self, commit: Commit | str | None) -> Tree:
        """A commit's tree. With no commit, the empty tree."""
        if isinstance(commit, str):
            return self.objects.tree_of(commit)
        return Tree(self.objects, commit.tree if commit else "")

    def start(
        self, *arguments: str, stdout: int = subprocess.PIPE, stderr: int = subprocess.PIPE, detached: bool = False
    ) -> subprocess.Popen[bytes]:
        """Starts git with pipes. A `detached` process gets no signal that is sent to our process group."""
        try:
            return subprocess.Popen(
                ["git", *_SETTINGS, *arguments],
                cwd=self.top,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                start_new_session=detached,
            )
        except FileNotFoundError as error:
            raise CannotCheck(f"could not run git: {error.filename} was not found") from None

    def run(self, *arguments: str, stdin: bytes = b"", allow: tuple[int, ...] = (), detached: bool = False) -> bytes:
        """Runs git, and returns its output. A failure raises GitFailed, unless its exit code is in `allow`."""
        process = self._early.pop(arguments, None) or self.start(*arguments, detached=detached)
        return self._finish(process, arguments, stdin, allow)

    def start_early(self, *arguments: str) -> None:
        """Starts a command whose output will be wanted soon.

        The next run of the same command takes it over, so nothing that it reads may change in between.
        """
        self._early[arguments] = self.start(*arguments)

    def stop_early(self) -> None:
        """Ends the commands that were started early and never taken over."""
        while self._early:
            end_process(self._early.popitem()[1])

    def later(self, *arguments: str) -> Callable[[], list[str]]:
        """Starts a command that was given -z, and returns a function that waits for its fields."""
        process = self._early.pop(arguments, None) or self.start(*arguments)
        return lambda: os.fsdecode(self._finish(process, arguments, b"", ())).split("\0")[:-1]

    def _finish(
        self, process: subprocess.Popen[bytes], arguments: Iterable[str], stdin: bytes, allow: tuple[int, ...]
    ) -> bytes:
        output, errors = process.communicate(stdin)
        if process.returncode and process.returncode not in allow:
            command = next(word for word in arguments if word[0] != "-" and "=" not in word)
            raise GitFailed(f"git {command} failed: {' '.join(errors.decode(errors='replace').split())}")
        return output

    def text(self, *arguments: str, stdin: str = "", allow: tuple[int, ...] = ()) -> str:
        """A command's output as text, without its last newline."""
        return os.fsdecode(self.run(*arguments, stdin=os.fsencode(stdin), allow=allow)).removesuffix("\n")

    def fields(self, *arguments: str, stdin: str = "", allow: tuple[int, ...] = ()) -> list[str]:
        """The NUL-ended fields that a command prints when it is given -z."""
        return os.fsdecode(self.run(*arguments, stdin=os.fsencode(stdin), allow=allow)).split("\0")[:-1]

    def config(self, name: str, kind: str | None = None) -> str | None:
        options = [f"--type={kind}"] if kind else []
        return self.text("config", *options, "--get", name, allow=(1,)) or None

    def resolve(self, revision: str) -> str | None:
        """The id of the object that a revision names, or None."""
        return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", revision, allow=(1,)) or None

    def refs(self, *patterns: str) -> dict[str, str]:
        """The tip of each ref that matches a pattern, by the ref's full name."""
        lines = self.text("for-each-ref", "--format=%(refname) %(objectname)", *patterns).split("\n")
        return {name: target for name, _, target in (line.partition(" ") for line in lines if line)}

    def target_of(self, ref: str) -> str | None:
        """Where a symbolic ref leads, even if nothing is there yet, in which case for-each-ref does not list it."""
        # A symbolic ref is never packed, and a push may name thousands of refs.
        if not any(os.path.lexists(f"{self.common_dir}/{name}") for name in (ref, "reftable")):
            return None
        return self.text("symbolic-ref", "--quiet", "--end-of-options", ref, allow=(1, 128)) or None

    def commits(self, revisions: list[str], *options: str) -> list[Commit]:
        """Lists commits, parents first. `revisions` are object ids or full ref names, with ^ before those to omit."""
        form = "--format=%x00%H %T %P%n%e%n%B"
        order = "--topo-order", "--reverse", "--no-commit-header"
        output = self.text("rev-list", form, *order, *options, "--stdin", stdin="".join(r + "\n" for r in revisions))
        commits = []
        for record in output.split("\0")[1:]:
            head, encoding, message = record.split("\n", 2)
            own, tree, *parents = head.split()
            if encoding and (raw := self.commit(own)):  # git converts such a message, and can lose it on the way
                message = raw.message
            commits.append(Commit(own, tree, tuple(parents), message))
        self.objects.note_trees({commit.id: commit.tree for commit in commits})
        return commits

    def reaches(self, tips: Iterable[str], commit: str) -> bool:
        """Whether a commit is one of the tips, or an ancestor of one."""
        from delegation_audit.system.git.ancestry import Ancestry  # deferred: few commit hooks ask

        tips = list(tips)
        may_be_shallow = "GIT_SHALLOW_FILE" in self.env or os.path.lexists(f"{self.common_dir}/shallow")
        if not may_be_shallow and self.kept(Ancestry).surely_reaches(tips, commit):
            return True
        return not self.commits([commit, *(f"^{tip}" for tip in tips)], "-1")

    def commit(self, revision: str) -> Commit | None:
        """The commit that a revision names, once its tags are peeled. None if it is unknown here, or is no commit."""
        stored = self.objects.commit(revision)
        if stored is None:
            commit_id = self.resolve(revision + "^{commit}")
            if commit_id is None:
                return None
            stored = StoredCommit(commit_id, b"".join(self.objects.chunks(commit_id)))
        header, _, message = os.fsdecode(stored.data).partition("\n\n")
        tree, *lines = header.split("\n")
        parents = (line.removeprefix("parent ") for line in takewhile(lambda line: line.startswith("parent "), lines))
        return Commit(stored.id, tree.removeprefix("tree "), tuple(parents), message)

    @cached_property
    def head(self) -> Commit | None:
        return self.commit("HEAD")

    @cached_property
    def branch(self) -> str:
        """The full name of the ref that HEAD names. Empty if HEAD is detached."""
        return self.text(*ASK_BRANCH, allow=(1,))

    def merge_base(self, *commits: str) -> str | None:
        return self.text("merge-base", "--octopus", *commits, allow=(1,)) or None

    def diffs(self, commits: Iterable[str], *options: str) -> Iterator[tuple[str, str, str]]:
        """Each commit with each path that it changes, and git's modes and ids. A rename is both of its sides."""
        lines = "".join(commit + "\n" for commit in commits)
        fields = iter(self.fields("diff-tree", "--stdin", *RAW, *options, stdin=lines))
        current = ""
        for field in fields:
            if field.startswith(":"):
                yield current, next(fields), field
            else:
                current = field

    def changed_paths(self, commits: Iterable[str]) -> dict[str, dict[str, str]]:
        """For each commit, the paths that differ from every parent, with the mode and the object that each is given."""
        paths: dict[str, dict[str, str]] = {commit: {} for commit in commits}
        if not paths:
            return paths
        for commit, path, line in self.diffs(paths, "-c", "--root"):
            paths[commit][path] = change_in(line)
        return paths

    @cached_property
    def empty_tree(self) -> str:
        return hashlib.new(self.hash_name, b"tree 0\0").hexdigest()

    def tree_changes(self, old: str, new: str, specs: Iterable[str] = ()) -> dict[str, str]:
        """Each path whose content, mode or presence differs between two trees, with its new mode and object."""
        return {path: change.new for path, change in self.path_changes(old, new, specs).items()}

    def path_changes(self, old: str, new: str, specs: Iterable[str] = ()) -> dict[str, PathChange]:
        """Each path that differs between two trees, with its old and its new mode and object."""
        return dict(self.differences(old, new, specs))

    def differences(self, old: str, new: str, specs: Iterable[str] = ()) -> Sequence[Difference]:
        """The paths that differ between two trees, as git lists them. An empty name stands for the empty tree."""
        diffs, specs = self.kept(TreeDiffs), list(specs)
        old, new = old or self.empty_tree, new or self.empty_tree
        if specs or not (self.objects.is_id(old) and self.objects.is_id(new)):
            return diffs.once(old, new, specs)
        return diffs.between(old, new)

    def files_matching(self, trees: Iterable[str], specs: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        """The tree, path and id of each plain file that a pathspec matches, for many trees in one go."""
        pairs = "".join(f"{self.empty_tree} {tree}\n" for tree in dict.fromkeys(trees))
        if not pairs:
            return
        fields = self.fields("diff-tree", "--stdin", "-r", "-z", "--raw", "--", *specs, stdin=pairs)
        tree = ""
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            *headings, line = facts.split("\n")  # git ends each pair's heading with a newline, even under -z
            tree = headings[-1].split()[1] if headings else tree
            mode, oid = change_in(line).split()
            if mode.startswith("100"):
                yield tree, path, oid

    def files_in(self, tree: str) -> dict[str, str]:
        """The id of each plain file in a tree, by its path."""
        rows = (field.partition("\t") for field in self.fields("ls-tree", "-r", "-z", "--full-tree", tree))
        return {path: facts.rpartition(" ")[2] for facts, _, path in rows if facts.startswith("100")}

    def merge_heads(self) -> list[str]:
        """The commits that are being merged.

        At pre-merge-commit git has not yet written MERGE_HEAD, but has put GITHEAD_<id> in the environment.
        """
        named = [name.removeprefix("GITHEAD_") for name in self.env if name.startswith("GITHEAD_")]
        commits = map(self.commit, self.state_file("MERGE_HEAD").split() or named)
        return [commit.id for commit in commits if commit]

    def state_file(self, name: str) -> str:
        """The text of a file in the git directory, such as MERGE_HEAD or SQUASH_MSG. Empty if there is none."""
        try:
            with open(f"{self.git_dir}/{name}", encoding="utf-8", errors="replace") as file:
                return file.read()
        except FileNotFoundError:
            return ""


def change_in(line: str) -> str:
    """The new mode and object in a line of --raw, which has a colon, a mode and an id for each parent before them."""
    fields, parents = line.split(), line.count(":")
    return f"{fields[parents]} {fields[2 * parents + 1]}"


def setting(repo: Repo | None, name: str) -> str | None:
    """A value from git's config. Outside a repository, git still reads the user's own."""
    if repo:
        return repo.config(name)
    done = subprocess.run(["git", "config", "--get", name], cwd="/", capture_output=True, check=False)
    return os.fsdecode(done.stdout).strip() or None


def identity(repo: Repo | None) -> str:
    """The name and address of whoever is at work, by their own word: git's author, or else the login."""
    name, email = (
        os.environ.get(f"GIT_AUTHOR_{part.upper()}") or setting(repo, f"user.{part}") for part in ("name", "email")
    )
    who = name or ""
    if email:
        who += f" <{email}>"
    who = who or os.environ.get("USER") or f"uid {os.getuid()}"
    return " ".join(who.encode(errors="replace").decode().split())
