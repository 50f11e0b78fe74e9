"""The prepare-commit-msg and commit-msg hooks. They share their code, since pre-commit does not say which one runs."""

from delegation_audit.system.git.repo import Repo


def on_message(path: str, source: str | None) -> int:
    """Runs the hook on a message file, and returns its exit code.

    Most commits are no delegate's, which shows before any plan or rule is loaded. hook.sh repeats that test.
    """
    repo = Repo()
    with open(path, "rb") as file:
        message = file.read()
    if not (repo.is_linked or b"delegation" in message.lower() or repo.branch.startswith("refs/heads/dwp/")):
        return 0
    from delegation_audit.hooks.trailer import add_trailer

    return add_trailer(repo, path, message, source)
