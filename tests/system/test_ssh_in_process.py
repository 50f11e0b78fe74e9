"""A signature that follows a precedent gets the answer that ssh-keygen would give."""

import base64
import hashlib
import random
import shutil
import subprocess
import sys
from functools import cache

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from delegation_audit.journal.records.roles import Keyring
from delegation_audit.system import ssh
from harness import document, run, script

WHEN, NAMESPACE = "20260302090000Z", "test"
KEYGEN = shutil.which("ssh-keygen")
ED_ORDER = 2**252 + 27742317777372353535851937790883648493
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
CURVES = {
    "nistp256": (ec.SECP256R1(), hashes.SHA256()),
    "nistp384": (ec.SECP384R1(), hashes.SHA384()),
    "nistp521": (ec.SECP521R1(), hashes.SHA512()),
}
RSA_HASHES = {"rsa-sha2-256": hashes.SHA256(), "rsa-sha2-512": hashes.SHA512(), "ssh-rsa": hashes.SHA1()}
ALGORITHMS = [
    *("ssh-ed25519", "rsa-sha2-256", "rsa-sha2-512", *(f"ecdsa-sha2-{curve}" for curve in CURVES)),
    *("sk-ssh-ed25519@openssh.com", "sk-ecdsa-sha2-nistp256@openssh.com"),
]
NAMES = ["lead", "a@example.com,b@example.com", "*@example.com", "le?d", "!lead,*", '"A Lead"', "*,!*", "valid-name"]
OPTIONS = [
    *("", "", 'namespaces="test"', 'namespaces="other"', 'namespaces="t*,!other"', "cert-authority", "unknown"),
    *('valid-before="20260302"', 'valid-after="20260302"', 'valid-before="202603020900"', "valid-after=20260302"),
    *('valid-after="20260301",valid-before="20260302090000"', 'VALID-BEFORE="20260302"', 'valid-before="20260230"'),
    *('valid-before="20260302Z"', 'valid-after="20260302085960"'),
]
TIMES = [
    *("20260228120000Z", "20260301000000Z", "20260301235959Z", "20260302000000Z", "20260302000001Z", WHEN),
    *("20260302085959Z", "20260302090001Z", "20260231000000Z", "20260301240000Z", "19700101000000Z"),
    *("19691231000000Z", "19700101000001Z", "99991231235959Z", "99999999999999Z", "20260302Z", ""),
]


def pack(*fields):
    encoded = [field.encode() if isinstance(field, str) else field for field in fields]
    return b"".join(len(field).to_bytes(4) + field for field in encoded)


def mpint(number):
    return number.to_bytes(number.bit_length() // 8 + 1)


def armor(blob, width=70):
    text = base64.b64encode(blob).decode()
    lines = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(["-----BEGIN SSH SIGNATURE-----", *lines, "-----END SSH SIGNATURE-----", ""])


@cache
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


class Key:
    """Signs as ssh-keygen or a hardware key does, and in ways that neither would."""

    def __init__(self, algorithm, rng):
        self.algorithm = self.kind = algorithm
        self.is_hardware = algorithm.startswith("sk-")
        self.curve = next((name for name in CURVES if name in algorithm), None)
        if algorithm in RSA_HASHES:
            self.kind, self.private = "ssh-rsa", rsa_key()
            numbers = self.private.public_key().public_numbers()
            fields = [mpint(numbers.e), mpint(numbers.n)]
        elif self.curve:
            self.private = ec.derive_private_key(rng.getrandbits(250), CURVES[self.curve][0])
            fields = [self.curve, self.private.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)]
        else:
            self.private = ed25519.Ed25519PrivateKey.from_private_bytes(rng.randbytes(32))
            fields = [self.private.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)]
        if self.is_hardware:
            fields.append("ssh:")
        self.blob = pack(self.kind, *fields)

    @property
    def public(self):
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"

    def sign(self, message, namespace=NAMESPACE, hash_name="sha512", reserved="", flags=1, alter=bytes, tail=b""):
        data = b"SSHSIG" + pack(namespace, reserved, hash_name, hashlib.new(hash_name, message).digest())
        ending = b""
        if self.is_hardware:
            ending = bytes([flags]) + len(message).to_bytes(4)
            data = hashlib.sha256(b"ssh:").digest() + ending + hashlib.sha256(data).digest()
        inner = pack(self.algorithm, alter(self._value(data))) + ending + tail
        return b"SSHSIG\0\0\0\1" + pack(self.blob, namespace, reserved, hash_name, inner)

    def _value(self, data):
        if self.kind == "ssh-rsa":
            return self.private.sign(data, padding.PKCS1v15(), RSA_HASHES[self.algorithm])
        if self.curve:
            numbers = utils.decode_dss_signature(self.private.sign(data, ec.ECDSA(CURVES[self.curve][1])))
            return pack(*map(mpint, numbers))
        return self.private.sign(data)

    def other_spellings(self):
        """Each turns a signature's value into another that stands for the same numbers, or solves the same equation."""
        yield lambda value: b"\0" + value
        yield lambda value: value + b"\0"
        yield lambda value: value[1:]
        if "ed25519" in self.kind:
            for times in (1, 2, 8):
                yield lambda value, times=times: value[:32] + plus(value[32:], times * ED_ORDER)
        if self.curve:
            yield with_numbers(lambda r, s: (b"\0" + mpint(r), mpint(s)))
            yield with_numbers(lambda r, s: (mpint(r).lstrip(b"\0"), mpint(s).lstrip(b"\0")))
            yield with_numbers(lambda r, s: (mpint(r), mpint(s), b""))
            yield with_numbers(lambda r, s: (b"", b""))
        if self.curve == "nistp256":
            yield with_numbers(lambda r, s: (mpint(r), mpint(P256_ORDER - s)))
            yield with_numbers(lambda r, s: (mpint(r), mpint(P256_ORDER + s)))


def plus(scalar, more):
    return (int.from_bytes(scalar, "little") + more).to_bytes(32, "little")


def with_numbers(spell):
    def alter(value):
        end = 4 + int.from_bytes(value[:4])
        return pack(*spell(int.from_bytes(value[4:end]), int.from_bytes(value[end + 4 :])))

    return alter


def agreed(message, signature, signers, when=WHEN, namespace=NAMESPACE):
    arguments = message, signature, when, Keyring(signers), namespace
    verified = ssh.verify(*arguments)
    assert verified == ssh.ask_keygen(*arguments), arguments
    return verified


@pytest.fixture
def keygen_runs(tmp_path):
    log = tmp_path / "runs"
    log.touch()
    script(tmp_path / "bin/ssh-keygen", f'echo >>{log}\nexec {KEYGEN} "$@"')
    return lambda: log.stat().st_size


@pytest.mark.parametrize("hash_name", ["sha256", "sha512"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_keys_second_signature_starts_no_process(algorithm, hash_name, keygen_runs):
    key = Key(algorithm, random.Random(hash_name))
    signers = (f'lead valid-before="20270101" {key.public}',)
    for message, when in ((b"One.", WHEN), (b"Two.", "20260401000000Z")):
        signature = armor(key.sign(message, hash_name=hash_name))
        assert ssh.verify(message, signature, when, Keyring(signers), NAMESPACE) == ("lead", None, True)
        assert keygen_runs() == 2
    assert not ssh.verify(b"Three.", signature, WHEN, Keyring(signers), NAMESPACE).sound
    assert ssh.verify(b"Two.", signature, "20270101000001Z", Keyring(signers), NAMESPACE).problem


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_what_ssh_keygen_signs_follows_a_precedent(kind, tmp_path, keygen_runs):
    run(KEYGEN, "-q", "-t", kind, *(["-b", "1024"] if kind == "rsa" else []), "-N", "", "-f", tmp_path / "key")
    signed = {text: ssh.sign(document(text, NAMESPACE), str(tmp_path / "key"), "key") for text in (b"", b"1", b"2")}
    before = keygen_runs()
    for message, signature in signed.items():
        assert (
            ssh.verify(message, signature, WHEN, Keyring((ssh.signer_line(signature),)), NAMESPACE).principal
            == "signer"
        )
    assert keygen_runs() == before + 2


def test_a_certificate_expires_whatever_the_precedent(tmp_path):
    for name in ("authority", "key"):
        run(KEYGEN, "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name)
    run(KEYGEN, "-s", tmp_path / "authority", "-I", "x", "-n", "lead", "-V", "20260101:20260601", tmp_path / "key.pub")
    signature = ssh.sign(document(b"One.", NAMESPACE), str(tmp_path / "key-cert.pub"), "key")
    signers = (f"lead cert-authority {(tmp_path / 'authority.pub').read_text().strip()}",)
    assert agreed(b"One.", signature, signers).principal == "lead"
    assert agreed(b"One.", signature, signers, "20260701000000Z").problem


def test_a_first_signature_does_not_load_the_library():
    program = (
        "import sys; from delegation_audit.system import ssh\n"
        "message, signature, when, lines, namespace = ssh._sample()[:5]\n"
        "assert ssh.verify(message, signature, when, ssh.Keyring(lines), namespace).sound\n"
        "assert 'cryptography' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def damaged(key, message, rng):
    blob = key.sign(message)
    for alter in key.other_spellings():
        yield armor(key.sign(message, alter=alter))
    for oddity in ({"reserved": "x"}, {"hash_name": "sha384"}, {"namespace": "other"}, {"flags": 0}, {"tail": b"\0"}):
        yield armor(key.sign(message, **oddity))
    for _ in range(16):
        flipped = bytearray(blob)
        flipped[rng.choice([rng.randrange(len(blob)), -rng.randint(1, 100)])] ^= 1 << rng.randrange(8)
        yield armor(flipped)
    for other in (blob[:-1], blob[: rng.randrange(len(blob))], blob + b"\0", blob + pack(""), key.sign(b"Another.")):
        yield armor(other)
    for version in (0, 2):
        yield armor(blob[:9] + bytes([version]) + blob[10:])
    text = armor(blob)
    yield from (armor(blob, 1 + rng.randrange(90)), text[:-1], text + "x", f" {text}", text.replace("\n", "\r\n"))
    yield from (text.replace("=", ""), text.replace("\n-----END", "=\n-----END"), text.replace("\n", "\n\n"))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "ssh-rsa"])
def test_a_damaged_signature_gets_ssh_keygens_answer(algorithm):
    rng = random.Random(algorithm)
    key = Key(algorithm, rng)
    signers = (f"lead {key.public}",)
    assert agreed(b"First.", armor(key.sign(b"First.")), signers).sound == (algorithm != "ssh-rsa")
    for signature in damaged(key, b"Second.", rng):
        agreed(b"Second.", signature, signers)
    agreed(b"Second.", armor(key.sign(b"Second.")), signers, namespace="other")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(OPTIONS)))
def test_any_signer_lines_at_any_time_get_ssh_keygens_answer(seed):
    rng = random.Random(seed)
    key, other = Key(rng.choice(ALGORITHMS), rng), Key("ssh-ed25519", rng)
    lines = [f"{rng.choice(NAMES)} {OPTIONS[seed]} {key.public}"]
    for public in rng.sample([key.public, other.public, "ssh-ed25519 AAAA"], rng.randrange(3)):
        lines.insert(rng.randrange(2), f"{rng.choice(NAMES)} {rng.choice(OPTIONS)} {public}")
    for when in rng.sample(TIMES, len(TIMES)):
        message, namespace = rng.randbytes(rng.randrange(200)), rng.choice([NAMESPACE] * 5 + ["other"])
        agreed(message, armor(key.sign(message, namespace)), tuple(lines), when, namespace)


@pytest.mark.slow
@pytest.mark.parametrize("y", [1, 2**255 + 1, 2**255 - 18, 2**255 - 20, 0])
def test_a_key_of_small_order_gets_ssh_keygens_answer(y):
    """Anybody can sign for such a key, and libraries differ on which of those signatures hold."""
    key = Key("ssh-ed25519", random.Random(y))
    key.blob = pack(key.kind, y.to_bytes(32, "little"))
    for number in range(18):
        point = [1, 1, y][number % 3].to_bytes(32, "little")
        message = b"%d" % number
        signature = key.sign(message, alter=lambda _, point=point: point + bytes(32))
        agreed(message, armor(signature), (f"lead {key.public}",))
