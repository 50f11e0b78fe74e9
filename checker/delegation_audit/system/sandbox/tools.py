"""Finding the files that the programs on PATH need in order to run.

A folder of the witness's clone may be on PATH, and the change can commit anything there. So no committed link is
followed, and no committed file says where an installation is.
"""

import os
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

from delegation_audit.system.sandbox.environment import LOCATING
from delegation_audit.system.sandbox.mounts import links_on_the_way

# A folder with one of these is one tool's alone: a virtualenv, a conda environment, Go.
_MARKS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "go.env")
# Of any other prefix only these are taken, since ~/.cargo, for one, keeps a token beside its bin.
_PROGRAM_FOLDERS = ("lib", "lib64", "libexec", "include", "share")


def tool_paths(env: Mapping[str, str], committed: Container[str]) -> list[str]:
    """The folders on PATH, the installations that they and their links belong to, and what variables locate.

    `committed` has the real path of each file and folder that the witness's clone tracks.
    """

    def trusted(paths: list[str]) -> list[str]:
        return [path for path in paths if not any(link in committed for link in links_on_the_way(path))]

    paths = [path for name in LOCATING for path in _absolute_paths(env.get(name, ""))]
    on_path = trusted(list(dict.fromkeys(_absolute_paths(env.get("PATH", "")))))
    links = trusted([link for folder in on_path for link in _links_in(folder)])
    program_folders = [*on_path, *map(os.path.realpath, on_path)]
    for link in links:
        folder = os.path.dirname(os.path.realpath(link))
        if os.path.basename(folder) == "bin":
            program_folders.append(folder)
    for folder in dict.fromkeys(program_folders):
        paths += _installation(folder, committed)
    return [*trusted(paths), *links]


def _absolute_paths(value: str) -> list[str]:
    return [os.path.normpath(path) for path in value.split(os.pathsep) if os.path.isabs(path)]


def _links_in(folder: str) -> Iterator[str]:
    """The links in a folder that lead to a program."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and os.path.isfile(entry.path) and os.access(entry.path, os.X_OK):
                yield entry.path


def _installation(folder: str, committed: Container[str]) -> Iterator[str]:
    """A folder of programs, and the folders around it that those programs need."""
    yield folder
    prefix, name = os.path.split(folder)
    # pyenv, rbenv and asdf keep every version beside their shims.
    if name == "shims" or folder.endswith("/node_modules/.bin"):
        yield prefix
    elif name in ("bin", "sbin"):
        marks = [mark for mark in _marks_in(prefix) if f"{os.path.realpath(prefix)}/{mark}" not in committed]
        if marks:
            yield prefix
        for part in _PROGRAM_FOLDERS:
            if not _holds_a_users_data(prefix, part):
                yield os.path.join(prefix, part)
        if "pyvenv.cfg" in marks:
            yield from _base_python(prefix)


def _marks_in(prefix: str) -> Iterator[str]:
    for mark in _MARKS_OF_AN_INSTALLATION:
        if os.path.exists(f"{prefix}/{mark}"):
            yield mark
    if _is_jdk(prefix):
        yield "release"


def _is_jdk(prefix: str) -> bool:
    """Whether a folder is a JDK, by its file `release`.

    Any project may have a folder or a script of that name, so the file is read.
    """
    path = f"{prefix}/release"
    if not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return any(line.startswith(b"JAVA_VERSION=") for line in file.read(1 << 16).splitlines())
    return False


def _holds_a_users_data(prefix: str, part: str) -> bool:
    home = os.path.realpath(os.path.expanduser("~"))
    return os.path.realpath(prefix) == home or (os.path.basename(prefix), part) == (".local", "share")


def _base_python(prefix: str) -> Iterator[str]:
    """The folders of the Python that a virtualenv was made from.

    A virtualenv made with --copies has no link to them.
    """
    with suppress(OSError), open(f"{prefix}/pyvenv.cfg", errors="surrogateescape") as file:
        for line in file:
            key, _, folder = (part.strip() for part in line.partition("="))
            if key == "home" and os.path.isabs(folder):
                yield folder
                yield os.path.join(os.path.dirname(folder), "lib")
