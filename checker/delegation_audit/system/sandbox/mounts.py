"""What the sandbox shows of this machine, all of it read-only: the system, the tools, and the policy's read_paths.

Each path is mounted where it really is, and the links that lead there are made again. So no mount point is a link.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import is_inside

WORKSPACE = "/witness"
TEMPORARY = ("/tmp", "/var/tmp")
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"),
    *("/etc", "/etc/resolv.conf", "/etc/localtime", "/sys/devices/system/cpu"),
)
_MOST_LINKS = 40  # on the way to one file, as in Linux


class Mounts:
    """Which paths of this machine the sandbox shows.

    A private path stays hidden inside whatever is shown. A tool or a read path inside a private path is still shown.
    """

    def __init__(self, tools: Iterable[str], read_paths: Sequence[str], private: Iterable[str]) -> None:
        self._private = {os.path.realpath(path) for path in private if os.path.exists(path)}
        self._shown: dict[str, bool] = {}
        self._links: dict[str, str] = {}
        for path in _SYSTEM:
            self._show(path)
        for path in tools:
            real = os.path.realpath(path)
            if not _is_reserved(real) and not any(is_inside(private, real) for private in self._private):
                self._show(path)
        for path in [*self._private, *_secrets_in("/etc")]:
            self._shown[path] = False
        for path in read_paths:
            self._show_read_path(path)

    def shows(self, path: str) -> bool:
        """Whether a path with no links in it can be read in the sandbox."""
        while path not in self._shown and path != "/":
            path = os.path.dirname(path)
        return self._shown.get(path, False)

    def could_show(self, path: str) -> bool:
        """Whether a path is withheld now, and read_paths could add it."""
        real = os.path.realpath(path)
        return not (self.shows(real) or _is_reserved(real) or real in self._private)

    def arguments(self) -> list[str]:
        """The arguments for bwrap that make these mounts. A folder comes before all that lies in it."""
        arguments, covers = [], []
        for path, shown in sorted(self._shown.items()):
            if shown == self.shows(os.path.dirname(path)):
                continue
            if shown:
                arguments += ["--ro-bind", path, path]
            elif os.path.isdir(path):
                arguments += ["--tmpfs", path]
                covers += ["--remount-ro", path]
            else:
                arguments += ["--ro-bind", os.devnull, path]
        for link, target in sorted(self._links.items()):
            if not self.shows(link) and not _is_reserved(link):
                arguments += ["--symlink", target, link]
        return arguments + covers

    def _show(self, path: str) -> None:
        if os.path.exists(path):
            self._links.update(links_on_the_way(path))
            self._shown[os.path.realpath(path)] = True

    def _show_read_path(self, given: str) -> None:
        path = os.path.expanduser(given)
        if not os.path.isabs(path) or "\0" in path:
            problem = "does not start with / or ~/"
        elif _is_reserved(os.path.realpath(path)):
            problem = "the sandbox has of its own"
        elif os.path.realpath(path) in self._private:
            problem = "is the witness's own"
        else:
            self._show(path)
            return
        raise CannotCheck(
            f"read_paths under [witness] names {clip(given)}, which {problem}: "
            "ask a person to name just the folder that the checks need"
        )


def _is_reserved(path: str) -> bool:
    return path in ("/", *TEMPORARY) or any(is_inside(path, folder) for folder in ("/proc", "/dev", WORKSPACE))


def links_on_the_way(path: str) -> dict[str, str]:
    """The target of each link that is followed to reach a path, keyed by where the link really is."""
    links: dict[str, str] = {}
    reached, parts = "/", path.split("/")
    while parts and len(links) < _MOST_LINKS:
        step = os.path.normpath(os.path.join(reached, parts.pop(0)))
        if os.path.islink(step):
            links[step] = os.readlink(step)
            parts = links[step].split("/") + parts
            if os.path.isabs(links[step]):
                reached = "/"
        else:
            reached = step
    return links


def _secrets_in(folder: str) -> Iterator[str]:
    """The sockets below a folder, and the paths that other users may not read.

    The witness's user may be able to: even with no capabilities, root owns /etc/shadow.
    """
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            with suppress(FileNotFoundError):
                mode = entry.stat().st_mode
                if stat.S_ISSOCK(mode) or not mode & stat.S_IROTH:
                    yield entry.path
                elif stat.S_ISDIR(mode):
                    yield from _secrets_in(entry.path)
