"""delegation-audit. The names in `__all__` are the whole Python API; every submodule is private."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from delegation_audit.journal.records.routing import NoRunner, Offer, Receipt, Request, route

__all__ = ["NoRunner", "Offer", "Receipt", "Request", "route"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that a hook does not pay for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from delegation_audit.journal.records import routing

    return getattr(routing, name)
