"""Whether an agent on this machine could use the approval key without a person."""

import os
import subprocess
from contextlib import suppress


def _says(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=False)
        return done.stdout.decode(errors="replace") if not done.returncode else ""
    return ""


def is_unguarded(key: str) -> bool:
    """A private key's file with no passphrase. One on a hardware token still needs a touch."""
    path = os.path.expanduser(key).removesuffix(".pub")
    public = _says("ssh-keygen", "-y", "-P", "", "-f", path) if os.path.isfile(path) else ""
    return bool(public) and not public.startswith("sk-")


def is_in_agent(key: str) -> bool:
    """Nothing tells whether it was added with -c, which asks each time."""
    public = key.removeprefix("key::")
    with suppress(OSError), open(os.path.expanduser(key).removesuffix(".pub") + ".pub", errors="replace") as file:
        public = file.readline()
    kind, blob, *_ = [*public.split(), "", ""]
    return bool(blob) and not kind.startswith("sk-") and blob in _says("ssh-add", "-L").split()
