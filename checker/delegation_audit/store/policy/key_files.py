"""The public keys in a file that a person hands over, and the policy's lines for them."""

import base64
import json
import os
import re
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.roles import Role
from delegation_audit.journal.records.signers import Signer, read_signer
from delegation_audit.store.policy import keys

_OPENSSH_PRIVATE = re.compile(r"-----BEGIN OPENSSH PRIVATE KEY-----([A-Za-z0-9+/=\s]+)")
_OPENSSH_MAGIC = b"openssh-key-v1\0"
_RFC_4716 = re.compile(r"(?s)---- BEGIN SSH2 PUBLIC KEY ----\n(.*?)(?:---- END SSH2 PUBLIC KEY ----|\Z)")
_RFC_4716_HEADER = re.compile(r"(?m)^[^:\n]*+:(?:.*\\\n)*+.*")
_OWN_NAME = re.compile(r'"[^"]*"|\S+')
_NAMELESS = "signer"


class KeyFile(NamedTuple):
    path: str
    text: str

    @property
    def is_openpgp(self) -> bool:
        return "-----BEGIN PGP " in self.text


def read_key_file(path: str) -> KeyFile:
    """Reads a file of keys as text. It may be a pipe, as in `--key <(curl ...)`."""
    with open(os.path.expanduser(path), "rb") as file:
        data = file.read(limits.DOCUMENT + 1)
    if len(data) > limits.DOCUMENT:
        raise CannotCheck(f"{path} is too large to be a file of keys")
    text = data.decode(json.detect_encoding(data), errors="replace")
    return KeyFile(path, "\n".join(text.splitlines()))


def signers_in(file: KeyFile, name: str, role: Role) -> list[Signer]:
    """A policy line for each SSH key in a file, under this name. A key's options stay, and its comment goes."""
    if file.is_openpgp:
        raise CannotCheck(f"{file.path} is an OpenPGP key, which only `people add --role committer` takes")
    text = _public_half(file) if "PRIVATE KEY-----" in file.text else _RFC_4716.sub(_on_one_line, file.text)
    signers: dict[str | None, Signer] = {}
    owners = set()
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        signer = read_signer(line, role.namespace)
        if signer.problem:
            raise CannotCheck(f"line {number} of {file.path} {signer.problem}")
        if signer.key:
            owners.add(signer.name)
            signers.setdefault(signer.key, _renamed(signer, name))
    if not signers:
        raise CannotCheck(f"{file.path} has no SSH public key: give the key's .pub file")
    if len(owners - {_NAMELESS}) > 1:
        raise CannotCheck(f"{file.path} lists the keys of several people: give a file with one person's")
    return list(signers.values())


def checked_name(name: str) -> str:
    """A person's name as a policy lists it. Raises CannotCheck for one that cannot be listed.

    ssh-keygen would take a comma for several names, and a star for anyone.
    """
    addressed = re.fullmatch(r"[^<>]*<([^\s<>]+)>", name.strip())
    plain = addressed[1] if addressed else " ".join(name.split())
    if not plain.isprintable() or not re.fullmatch(r'\w[^"*?!,=<>#]{0,199}', plain) or ("@" in plain and " " in plain):
        raise CannotCheck(f"{clip(name, 60)!r} cannot be a name in the policy: give one, such as an email address")
    return plain


def _renamed(signer: Signer, name: str) -> Signer:
    words = _OWN_NAME.sub("", signer.line, count=1).split()
    end = [word.rstrip("=") for word in words].index(str(signer.key))
    renamed = read_signer(" ".join([f'"{name}"' if " " in name else name, *words[: end + 1]]))
    if renamed.problem or renamed.name != name:
        raise CannotCheck(f"{clip(name, 60)!r} cannot be a name in the policy: give one, such as an email address")
    return renamed


def _on_one_line(block: re.Match[str]) -> str:
    """The base64 of a key in the RFC 4716 form, which PuTTY saves, on one line."""
    return "".join(_RFC_4716_HEADER.sub("", block[1]).split())


def _public_half(file: KeyFile) -> str:
    """The public key of a private key's file.

    OpenSSH's own format has it in the clear, so no passphrase is asked for. See its PROTOCOL.key.
    """
    if body := _OPENSSH_PRIVATE.search(file.text):
        with suppress(ValueError):
            rest = base64.b64decode(body[1]).removeprefix(_OPENSSH_MAGIC)
            for _cipher_kdf_or_options in range(3):
                rest = rest[4 + int.from_bytes(rest[:4]) :]
            public = base64.b64encode(rest[8 : 8 + int.from_bytes(rest[4:8])]).decode()
            if not read_signer(public).problem:
                return public
    if public := keys.public_half(os.path.expanduser(file.path)):
        return public
    raise CannotCheck(f"{file.path} is a private key whose public half cannot be read from it: give its .pub file")
