"""The search for secrets done the long way: every detector reads every window. For a test and for a baseline."""

import hashlib
import re

from delegation_audit.system.secrets import detectors

PLACEHOLDER = re.compile(r"[$<{*%]|^(?:pass|password|secret|token|x+)$", re.IGNORECASE)


def kind_in(text):
    for start in range(0, max(len(text) - 512, 1), 1536):
        for detector in detectors():
            for value in detector.find(text[start : start + 2048]):
                if not PLACEHOLDER.search(value):
                    return detector.kind
    return None


def lines(chunks):
    number, rest = 1, b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield number, line.strip()
            number += 1
        if len(rest) > 1 << 20:
            yield number, rest
            rest = rest[-2048:]
    yield number, rest.strip()


def long_scan(chunks, seen):
    for number, line in lines(chunks):
        if len(line) >= 16 and hash(line) not in seen:
            seen.add(hash(line))
            if kind := kind_in(line.decode(errors="replace").replace("\\n", " ").replace('\\"', '"')):
                yield number, kind, hashlib.sha256(line).hexdigest()
