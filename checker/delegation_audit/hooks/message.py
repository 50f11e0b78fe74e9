"""prepare-commit-msg and commit-msg both run this: pre-commit does not say which it is."""

from delegation_audit.system.git.repo import Repo


def on_message(path: str, source: str | None) -> int:
    """Most commits are no delegate's, which shows before any plan or rule is loaded."""
    repo = Repo()
    with open(path, "rb") as file:
        message = file.read()
    if not (repo.is_linked or b"delegation" in message.lower() or repo.branch.startswith("refs/heads/dwp/")):
        return 0
    from delegation_audit.hooks.trailer import sign

    return sign(repo, path, message, source)
