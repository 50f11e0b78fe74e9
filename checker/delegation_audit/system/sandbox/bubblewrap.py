"""The system's bwrap: the options that isolate, and whether this machine lets them work."""

import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

# All of these are in bubblewrap 0.8.
ISOLATING = (
    *("--unshare-all", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL"),  # root would keep its capabilities
    *("--dev", "/dev", "--proc", "/proc"),
    *("--ro-bind", "/proc/sys", "/proc/sys"),  # root needs no capability to write the kernel's settings
)
_INSTALL = {
    "debian": "apt-get install bubblewrap",
    "fedora": "dnf install bubblewrap",
    "rhel": "dnf install bubblewrap",
    "suse": "zypper install bubblewrap",
    "arch": "pacman -S bubblewrap",
    "alpine": "apk add bubblewrap",
}
# Each setting that refuses user namespaces, the value with which it does, and one with which it does not.
_SETTINGS = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)
_SIGNS_OF_A_CONTAINER = (".dockerenv", "run/.containerenv", "var/run/secrets/kubernetes.io")
_RUNNER = "give `witness run` isolation of your own with --runner"
_PROBE_SECONDS = 30


class Problem(NamedTuple):
    """Why this machine cannot make a sandbox, and what to do about it."""

    cause: str
    fix: str


def isolation_problem() -> Problem | None:
    """Tries to make a sandbox. Returns None if that works, and otherwise the problem."""
    if sys.platform != "linux":
        return Problem("the sandbox needs Linux", _RUNNER)
    program = shutil.which("bwrap")
    if program is None:
        return Problem("bubblewrap's bwrap is not on PATH", f"{_how_to_install()}, or {_RUNNER}")
    words = [program, "--ro-bind", "/", "/", *ISOLATING, "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Problem(f"{program} cannot be run ({error})", f"{_how_to_install()}, or {_RUNNER}")
    if not done.returncode:
        return None
    said = " ".join(done.stderr.decode(errors="replace").split())
    return explain_refusal(said or f"bwrap exited with {done.returncode}")


def explain_refusal(said: str, root: str = "") -> Problem:
    """The likely cause of what bwrap said, from the state of the system whose files are under `root`."""
    if any(os.path.exists(f"{root}/{sign}") for sign in _SIGNS_OF_A_CONTAINER):
        fix = f"run the witness on a virtual machine or in a container that allows them, or {_RUNNER}"
        return Problem(f"this container does not allow the namespaces that a sandbox needs ({said})", fix)
    for name, refusing, allowing in _SETTINGS:
        with suppress(OSError), open(f"{root}/proc/sys/{name.replace('.', '/')}") as file:
            if file.read().strip() == refusing:
                fix = f"have an administrator run `sysctl -w {name}={allowing}`"
                if "apparmor" in name:
                    fix += " or give bwrap an AppArmor profile that allows `userns`"
                return Problem(f"{name} is {refusing}, which refuses user namespaces ({said})", f"{fix}, or {_RUNNER}")
    fix = f"have an administrator allow user namespaces and install bubblewrap 0.8 or later, or {_RUNNER}"
    return Problem(f"bubblewrap could not make a sandbox ({said})", fix)


def _how_to_install() -> str:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        for system in f"{release['ID']} {release.get('ID_LIKE', '')}".split():
            if system in _INSTALL:
                return f"install it with `{_INSTALL[system]}`"
    return "install your system's package bubblewrap"
