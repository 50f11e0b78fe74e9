"""The post-receive hook, on a server."""

from delegation_audit.errors import CannotCheck, describe
from delegation_audit.protect.landings.recorder import record_noted
from delegation_audit.store.refs import pack_if_many_loose
from delegation_audit.system.git.repo import Repo


def post_receive() -> int:
    """Records the landings that pre-receive has noted.

    It reads the notes and the refs, and not what git says of this push, so it also does what an earlier run left.
    """
    repo = Repo()
    try:
        record_noted(repo)
    except Exception as error:
        raise CannotCheck(
            f"the push has landed, but its landing is not recorded yet: {describe(error)[0]}. "
            "The next push records it, and so does `delegation-audit record` on the server"
        ) from None
    pack_if_many_loose(repo)
    return 0
