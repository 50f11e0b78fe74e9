"""Replacing a file so that readers, and whoever comes after a crash, see the old one or the new."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from delegation_audit.records import layout


def scratch_name(folder: str) -> str:
    """Not from the pid, which containers that share a folder repeat."""
    return f"{folder}/{layout.SCRATCH}{os.urandom(8).hex()}"


def write_whole(
    path: str, chunks: Iterable[bytes], scratch: str, mode: int = 0, last_look: Callable[[], None] = lambda: None
) -> None:
    """`scratch` is a folder on the same file system. With no `mode`, the file keeps its own."""
    temporary = scratch_name(scratch)
    try:
        with open(temporary, "xb") as file:
            file.writelines(chunks)
            file.flush()
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), mode or os.stat(path).st_mode & 0o777)
            os.fsync(file.fileno())
        os.makedirs(os.path.dirname(path), exist_ok=True)
        last_look()
        rename(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def replace_file(path: str, data: bytes) -> None:
    """For a path that the user named. A link stays a link, and a device or a pipe is written to as it is."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.write(data)
    else:
        real = os.path.realpath(path)
        write_whole(real, [data], os.path.dirname(real))


def rename(source: str, target: str) -> None:
    os.replace(source, target)
    folder = os.open(os.path.dirname(target), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
