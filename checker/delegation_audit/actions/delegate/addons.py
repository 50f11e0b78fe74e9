"""Which addons can take a delegation at this moment."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress

from delegation_audit.journal.records import documents, limits
from delegation_audit.journal.records.policy import Policy, addon_enabled
from delegation_audit.journal.records.routing import Offer

DETECT_SECONDS = 5


def _agentkit_speaks(output: str) -> bool:
    """Whether the output of `ak doctor --json` names an interface that we know."""
    with suppress(ValueError, AttributeError):
        return bool(documents.parse(output).get("interface") == 1)
    return False


# Only these are ever run. An addon that the policy adds is taken to be installed once it is enabled.
_DETECT: dict[str, tuple[list[str], Callable[[str], object]]] = {
    "agentkit": (["ak", "doctor", "--json"], _agentkit_speaks),
    "herdr": (["herdr-peers", "--version"], re.compile(r"\(protocol [12]\)").search),
}


def _config(path: str) -> object:
    if os.path.isfile(path):
        with suppress(OSError, ValueError), open(path, "rb") as file:
            return documents.parse(file.read(limits.DOCUMENT))
    return None


def _is_enabled(name: str, configs: Iterable[object]) -> bool:
    """Whether an addon is enabled. The first config that names the addon decides."""
    for config in configs:
        enabled = addon_enabled(config, name)
        if enabled is not None:
            return enabled
    return False


def _not_installed(name: str) -> str | None:
    """Why an addon cannot be used on this machine, or None if it can. This runs the addon's own command."""
    if name not in _DETECT:
        return None
    command, is_compatible = _DETECT[name]
    # Output goes to a file: a child that outlives the command would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL, start_new_session=True
            )
        except OSError:
            return f"is not installed: `{command[0]}` cannot be run"
        try:
            process.wait(DETECT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"did not answer `{' '.join(command)}` within {DETECT_SECONDS} s"
        output.seek(0)
        said = output.read(1 << 20).decode(errors="replace")
    return None if is_compatible(said) else f"has no compatible interface, by `{' '.join(command)}`"


def offers(names: Iterable[str], policy: Policy, dwp: str) -> tuple[list[Offer], dict[str, str]]:
    """The offers of the named addons that can take a delegation, and by name, why each other one makes none."""
    configs = _config(f"{dwp}/config.json"), _config(os.path.expanduser("~/.dwp/config.json"))
    made, absent = [], {}
    for name in sorted(names):
        addon = policy.addons[name]
        if not _is_enabled(name, configs):
            absent[name] = "is not enabled in .dwp/config.json"
        elif "subagents" not in addon.provides:
            absent[name] = "does not provide subagents"
        elif reason := _not_installed(name):
            absent[name] = reason
        else:
            made.append(Offer(name, addon.provides, addon.max_goal_bytes))
    return made, absent
