"""Hooks that are set in git's config, as hook.<name>.command and hook.<name>.event."""

from delegation_audit.system.git.repo import Repo

_UNKNOWN_SUBCOMMAND = 129


def commands(repo: Repo, hook: str) -> list[str]:
    """The configured commands that git runs for a hook.

    Git is asked, since it knows what is disabled, and a git before 2.54 runs none.
    """
    settings = repo.fields("config", "-z", "--get-regexp", r"^hook\..*\.command$", allow=(1,))
    if not settings:
        return []
    command_of = {key: command for key, _, command in (setting.partition("\n") for setting in settings)}
    keys = (f"hook.{name}.command" for name in repo.fields("hook", "list", "-z", hook, allow=(1, _UNKNOWN_SUBCOMMAND)))
    return [command_of[key] for key in keys if key in command_of]
