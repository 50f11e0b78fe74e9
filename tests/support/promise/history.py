"""Reads and builds commits with no working tree. A commit is its id, and its files are a dict of path to text."""

import itertools
import time

import pygit2

from harness import Git


class History:
    """The objects of one repository. Git itself makes each merge and each signature."""

    def __init__(self, path):
        self.git, self.repo = Git(path), pygit2.Repository(str(path))
        self._files = {}
        # A second to each commit, so that git walks them in the same order on every run.
        self._clock = itertools.count(int(time.time()) - 10_000)

    def refs(self):
        return {name: str(self.repo.references[name].resolve().target) for name in sorted(self.repo.references)}

    def peel(self, name):
        return str(self.repo[name].peel(pygit2.Commit).id)

    def parents(self, commit):
        return [str(parent) for parent in self.repo[commit].parent_ids]

    def files(self, name):
        """The files of a commit or a tree. None has no files."""
        if name and name not in self._files:
            self._files[name] = dict(self._walk(self.repo[name].peel(pygit2.Tree), ""))
        return dict(self._files.get(name, {}))

    def _walk(self, tree, folder):
        for entry in tree:
            if entry.type_str == "tree":
                yield from self._walk(entry, f"{folder}{entry.name}/")
            else:
                yield folder + entry.name, entry.data.decode()

    def ancestry(self, commit, parents=None):
        """The commit and all that it comes from, in an order that does not depend on their ids."""
        found, waiting = {}, [commit] if commit else []
        while waiting:
            if (commit := waiting.pop()) not in found:
                found[commit] = None
                waiting += (parents or self.parents)(commit)
        return list(found)

    def brought(self, new, *, old=None):
        """The commits that `new` has and `old` lacks, oldest first."""
        walker = self.repo.walk(new, pygit2.enums.SortMode.TIME | pygit2.enums.SortMode.REVERSE)
        known = set(self.ancestry(old))
        return [str(commit.id) for commit in walker if str(commit.id) not in known]

    def commit(self, files, *parents, key=None):
        index = pygit2.Index()
        for path, text in files.items():
            index.add(pygit2.IndexEntry(path, self.repo.create_blob(text.encode()), pygit2.enums.FileMode.BLOB))
        tree, when, parents = index.write_tree(self.repo), next(self._clock), list(dict.fromkeys(parents))
        if not key:
            author = pygit2.Signature("Test", "test@example.com", when, 0)
            return str(self.repo.create_commit(None, author, author, "Work\n", tree, parents))
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{when} +0000")
        options = [word for parent in parents for word in ("-p", parent)]
        return self.git.text(
            "-c", "gpg.format=ssh", "commit-tree", f"-S{key}", "-m", "By hand", *options, tree, env=dates
        )

    def tag(self, name, commit, key=None):
        """A tag object, with no ref."""
        signing = ("-u", key) if key else ("-a",)
        self.git("-c", "gpg.format=ssh", "tag", "-f", *signing, "-m", "Release", name, commit)
        made = self.git.text("rev-parse", f"refs/tags/{name}")
        self.git("update-ref", "-d", f"refs/tags/{name}")
        return made

    def merged(self, ours, theirs, winner=None):
        """The files of git's merge. A path in conflict is as in the commit `winner`; with none, the result is None."""
        options = "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages"
        done = self.git("merge-tree", *options, ours, theirs, expect=None)
        assert done.returncode in (0, 1), done.out
        if done.returncode and not winner:
            return None
        tree, *conflicts = done.stdout.splitlines()
        files = {path: text for path, text in self.files(tree).items() if path not in conflicts}
        return files | {path: text for path, text in self.files(winner).items() if path in conflicts}

    def applied(self, onto, before, after):
        """The files of `onto` with the change from `before` to `after`, as in a cherry-pick or a revert."""
        base = self.commit(self.files(before))
        ours, theirs = (self.commit(self.files(side), base) for side in (onto, after))
        return self.merged(ours, theirs, winner=theirs)

    def picked(self, onto, *commits):
        """The tip after a cherry-pick of each commit, which is also a rebase."""
        for commit in commits:
            onto = self.commit(self.applied(onto, next(iter(self.parents(commit)), None), commit), onto)
        return onto
