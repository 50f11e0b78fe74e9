"""delegation-audit-hook. It runs on every commit, so it imports only what the hook in hand needs, and never typer."""

import os
import sys
from typing import TYPE_CHECKING, NoReturn

from delegation_audit.errors import CannotCheck

if TYPE_CHECKING:
    from delegation_audit.journal.records.policy import Policy

USAGE = (
    "usage: delegation-audit-hook pre-commit|pre-merge-commit|prepare-commit-msg|commit-msg|pre-push|"
    "pre-receive|update|post-receive [--policy FILE] [git's arguments], or agent [--agent NAME]"
)
# GitLab shows the lines with this prefix in its web interface. Gitolite has GL_ variables too, but none of these.
_GITLAB_PREFIX = "GL-HOOK-ERR: "
_GITLAB_VARIABLES = ("GL_ID", "GL_PROTOCOL", "GL_PROJECT_PATH", "GL_REPOSITORY")


def _refusal_prefix(hook: str) -> str:
    """What goes before each line of a refusal, so that GitLab shows it. Empty elsewhere."""
    if hook in ("pre-receive", "update") and any(name in os.environ for name in _GITLAB_VARIABLES):
        return _GITLAB_PREFIX
    return ""


def _given_policy(arguments: list[str]) -> tuple["Policy | None", list[str]]:
    """The policy of a leading --policy, if there is one, and the other arguments."""
    if arguments[:1] == ["--policy"] and arguments[1:]:
        path, rest = arguments[1], arguments[2:]
    elif arguments and arguments[0].startswith("--policy="):
        path, rest = arguments[0].partition("=")[2], arguments[1:]
    else:
        return None, arguments
    from delegation_audit.store.policy import policies

    return policies.from_file(path), rest


def _run(hook: str, arguments: list[str]) -> int:
    policy, arguments = _given_policy(arguments)
    if any(word.partition("=")[0] == "--policy" for word in arguments):
        raise CannotCheck("give --policy once, before git's arguments")
    if (hook == "pre-receive" and not arguments) or (hook == "update" and len(arguments) == 3):
        from delegation_audit.hooks import server

        return server.on_receive(hook, arguments, policy, _refusal_prefix(hook))
    if hook == "post-receive":
        from delegation_audit.hooks import recording

        return recording.post_receive()
    if hook == "pre-push":
        from delegation_audit.hooks import push

        return push.pre_push(arguments, policy)
    if hook in ("pre-commit", "pre-merge-commit"):
        from delegation_audit.hooks import commit

        return commit.pre_commit(policy)
    if hook in ("prepare-commit-msg", "commit-msg") and arguments:
        from delegation_audit.hooks import message

        return message.on_message(arguments[0], arguments[1] if len(arguments) > 1 else None)
    if hook in ("-h", "--help"):
        print(USAGE)
        return 0
    raise CannotCheck(USAGE)


def main() -> NoReturn:
    hook, *arguments = sys.argv[1:] or [""]
    if hook == "agent":
        from delegation_audit.guard.main import run

        os._exit(run(arguments))
    from delegation_audit.report.exiting import run_to_exit

    run_to_exit(lambda: _run(hook, arguments), _refusal_prefix(hook))
