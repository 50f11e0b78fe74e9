"""Whether a key has made a signature, worked out in this process. Whether the key counts is for ssh-keygen to say."""

import hashlib

from cryptography.exceptions import InternalError, InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from delegation_audit.system.sshsig import SshSignature, number, strings

_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}
_CURVES = {
    b"ecdsa-sha2-nistp256": (ec.SECP256R1(), hashes.SHA256()),
    b"ecdsa-sha2-nistp384": (ec.SECP384R1(), hashes.SHA384()),
    b"ecdsa-sha2-nistp521": (ec.SECP521R1(), hashes.SHA512()),
}
# The same arithmetic, over other data.
_HARDWARE = {
    b"sk-ssh-ed25519@openssh.com": b"ssh-ed25519",
    b"sk-ecdsa-sha2-nistp256@openssh.com": b"ecdsa-sha2-nistp256",
}


def is_surely_sound(signature: SshSignature, message: bytes) -> bool:
    """Whether the signature is certainly right for the message.

    False is no verdict: it is also the answer for a certificate, and for any type of key that is unknown here.
    """
    try:
        _verify(signature, signature.signed_data(message))
    except (InvalidSignature, UnsupportedAlgorithm, InternalError, ValueError):
        return False
    return True


def _verify(signature: SshSignature, data: bytes) -> None:
    method = signature.method
    kind, *key = strings(method.key)
    if kind == b"ssh-rsa" and method.algorithm in _RSA_HASHES:
        _verify_rsa(key, signature.value, data, _RSA_HASHES[method.algorithm])
        return
    if kind != method.algorithm:
        raise ValueError("the algorithm is not the key's")
    if kind in _HARDWARE:
        *key, application = key
        kind = _HARDWARE[kind]
        data = hashlib.sha256(application).digest() + method.flags + signature.counter + hashlib.sha256(data).digest()
    if kind == b"ssh-ed25519":
        (point,) = key
        ed25519.Ed25519PublicKey.from_public_bytes(point).verify(signature.value, data)
    elif kind in _CURVES:
        _verify_ecdsa(key, signature.value, data, *_CURVES[kind])
    else:
        raise ValueError("the type of key is unknown")


def _verify_rsa(key: list[bytes], value: bytes, data: bytes, digest: hashes.HashAlgorithm) -> None:
    exponent, modulus = map(number, key)
    if len(value) != (modulus.bit_length() + 7) // 8:
        raise ValueError("the signature is not as long as the key")
    rsa.RSAPublicNumbers(exponent, modulus).public_key().verify(value, data, padding.PKCS1v15(), digest)


def _verify_ecdsa(
    key: list[bytes], value: bytes, data: bytes, curve: ec.EllipticCurve, digest: hashes.HashAlgorithm
) -> None:
    _, point = key
    r, s = map(number, strings(value))
    public = ec.EllipticCurvePublicKey.from_encoded_point(curve, point)
    public.verify(utils.encode_dss_signature(r, s), data, ec.ECDSA(digest))
