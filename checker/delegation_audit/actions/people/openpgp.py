"""The committers who sign with OpenPGP. The policy gives them no name, so they go by their keys' user ids."""

from collections.abc import Callable

from tomlkit import TOMLDocument

from delegation_audit.actions.people.roster import Listing, pgp_listing
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.pgp_keys import PgpKey, read_pgp_keys
from delegation_audit.journal.records.roles import COMMITTER
from delegation_audit.store.policy import editing
from delegation_audit.store.policy.key_files import KeyFile, require_only_openpgp

_LIST = COMMITTER._replace(key="pgp_committers")


def add_keys(document: TOMLDocument, name: str, file: KeyFile) -> list[Listing]:
    """Lists a file's OpenPGP keys as a committer's, and returns those that were added.

    Another export of a listed key, as after renewing it, takes the old export's place.
    """
    require_only_openpgp(file)
    try:
        given = read_pgp_keys(file.text)
    except ValueError as error:
        raise CannotCheck(f"{file.path} {error}") from None
    added = []
    for key in given:
        if key.name.casefold() != name.casefold():  # its commits go by its first user id, whatever others it has
            raise CannotCheck(f"the key {key.fingerprint} is that of {key.name}: give that as the name, not {name}")
        listed = [old for entry in _LIST.entries(document) for old in _keys_in(entry)]
        if key in listed:
            continue
        revoked = {fingerprint for old in filter(_same_as(key), listed) for fingerprint in old.revoked}
        if not revoked.issubset(key.revoked):
            raise CannotCheck(f"the policy's copy of the key {key.fingerprint} has a revocation that {file.path} lacks")
        _remove(document, _same_as(key))
        editing.append(document, _LIST.table, _LIST.key, key.armored)
        added.append(pgp_listing(key))
    return added


def remove_keys(document: TOMLDocument, name: str) -> list[Listing]:
    return [pgp_listing(key) for key in _remove(document, lambda key: pgp_listing(key).is_of(name))]


def _same_as(key: PgpKey) -> Callable[[PgpKey], bool]:
    return lambda other: other.fingerprint == key.fingerprint


def _remove(document: TOMLDocument, goes: Callable[[PgpKey], bool]) -> list[PgpKey]:
    """Removes the keys that `goes` picks, and returns them.

    An entry may hold other people's keys too, and those stay.
    """
    entries, removed = _LIST.entries(document), list[PgpKey]()
    for index in reversed(range(len(entries))):
        keys = _keys_in(entries[index])
        removed += filter(goes, keys)
        kept = [key for key in keys if not goes(key)]
        if kept and kept != keys:
            entries[index] = editing.as_entry("".join(key.armored for key in kept))
        elif kept != keys:
            del entries[index]
    return removed


def _keys_in(entry: object) -> list[PgpKey]:
    try:
        return read_pgp_keys(str(entry))
    except ValueError:
        return []
