"""The public keys in a file that a person hands over, and the policy's lines for them."""

import base64
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.roles import Role
from delegation_audit.journal.records.signers import Signer, read_signer
from delegation_audit.store.policy import keys

_PRIVATE = re.compile(r"(?s)-----BEGIN ([A-Z ]*)PRIVATE KEY-----(.*?)(?:-----END \1PRIVATE KEY-----|\Z)")
_OPENPGP = re.compile(r"(?s)-----BEGIN PGP (\w+) KEY BLOCK-----.*?(?:-----END PGP \1 KEY BLOCK-----|\Z)")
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
    text = _replace_blocks(_PRIVATE, lambda block: _public_half(file, block), file.text)
    text = _replace_blocks(_RFC_4716, _on_one_line, text)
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
            renamed = _renamed(signer, name)
            if signers.setdefault(signer.key, renamed) != renamed:
                raise CannotCheck(f"line {number} of {file.path} repeats a key with other options: keep one of the two")
    if not signers:
        raise CannotCheck(f"{file.path} has no SSH public key: give the key's .pub file")
    if len(owners - {_NAMELESS}) > 1:
        raise CannotCheck(f"{file.path} lists the keys of several people: give a file with one person's")
    return list(signers.values())


def require_only_openpgp(file: KeyFile) -> None:
    """Raises CannotCheck if a file of OpenPGP keys has anything else in it but comments."""
    for number, line in enumerate(_replace_blocks(_OPENPGP, lambda _: "", file.text).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            raise CannotCheck(
                f"line {number} of {file.path} is no part of an OpenPGP key: take it out, "
                "or give SSH keys in a file of their own"
            )


def _replace_blocks(pattern: re.Pattern[str], line_for: Callable[[re.Match[str]], str], text: str) -> str:
    """The text with one line in place of each armored block. The other lines keep their numbers."""
    return pattern.sub(lambda block: line_for(block) + "\n" * block[0].count("\n"), text)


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


def _public_half(file: KeyFile, block: re.Match[str]) -> str:
    """The public key of a private key in a file.

    OpenSSH's own format has it in the clear, so no passphrase is asked for. See its PROTOCOL.key. Any other format is
    left to ssh-keygen, which reads only a file's first key.
    """
    if block[1] == "OPENSSH ":
        with suppress(ValueError):
            rest = base64.b64decode(block[2]).removeprefix(_OPENSSH_MAGIC)
            for _cipher_kdf_or_options in range(3):
                rest = rest[4 + int.from_bytes(rest[:4]) :]
            public = base64.b64encode(rest[8 : 8 + int.from_bytes(rest[4:8])]).decode()
            if not read_signer(public).problem:
                return public
    if file.text.count("-----BEGIN ") == 1 and (public := keys.public_half(os.path.expanduser(file.path))):
        return public.strip()
    raise CannotCheck(f"{file.path} is a private key whose public half cannot be read from it: give its .pub file")
