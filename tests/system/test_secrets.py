"""The clues only save time: a scan finds what the long way finds."""

import base64
import importlib
import random
import re
import sys

import pytest
from detect_secrets.plugins import keyword
from hypothesis import given, settings
from hypothesis import strategies as st

from delegation_audit.system import secrets
from harness import TOKEN, run
from long_scan import long_scan

RANDOM = "a1B2" * 30
JWT = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (b'{"alg":"HS256"}', b'{"a":1}', b"sig"))
GITLAB = {"pat": 20, "dt": 20, "ft": 20, "soat": 20, "rt": 20, "cbt": 20, "imt": 25, "ptt": 40, "agent": 50, "oas": 64}
WORDS = [word.replace("_?", joint) for word in keyword.DENYLIST for joint in ("", "_")]
# Each is put together here, so that no scanner takes this file for a leak.
SAMPLES = [
    *(start + "A1B2" * 4 for start in ("A3TX", "ABIA", "ACCA", "AKIA", "ASIA")),
    f"aws_token = '{RANDOM[:40]}'",
    f"AccountKey={RANDOM[:88]}",
    f"https://lead:{RANDOM[:12]}@example.com",
    f"M{RANDOM[:23]}.{RANDOM[:6]}.{RANDOM[:27]}",
    *(f"gh{letter}_{RANDOM[:36]}" for letter in "pousr"),
    *(f"gl{name}-{RANDOM[:size]}" for name, size in GITLAB.items()),
    f"GR1348941{RANDOM[:20]}",
    JWT,
    f"{RANDOM[:32].lower()}-us1",
    f"//example.com/:_authToken=npm_{RANDOM[:36]}",
    f"sk-{RANDOM[:20]}T3BlbkFJ{RANDOM[:20]}",
    *(f"BEGIN {kind}PRIVATE " + "KEY BLOCK" for kind in ("", "DSA ", "EC ", "OPENSSH ", "PGP ", "RSA ")),
    "PuTTY-User-" + "Key-File-2",
    *(f"pypi-{index}{RANDOM[:70]}" for index in ("AgEIcHlwaS5vcmc", "AgENdGVzdC5weXBpLm9yZw")),
    f"SG.{RANDOM[:22]}.{RANDOM[:43]}",
    f"xoxb-1-2-{RANDOM[:12]}",
    f"https://hooks.slack.com/services/T1/B1/{RANDOM[:12]}",
    f"sq0csp-{RANDOM[:43]}",
    *(f"{letter}k_live_{RANDOM[:24]}" for letter in "rs"),
    *(start + RANDOM[:50] for start in ("sk-ant-", "sk-proj-", "github_pat_")),
    f"AIza{RANDOM[:35]}",
    *(f'{word} = "{RANDOM[:14]}" # key' for word in WORDS),
    *(form.format(RANDOM[:14]) for form in ('"{}" == my_password', '"{}"=!secret', '{{"api_key": "{}"}}')),
    *(form.format(RANDOM[:14]) for form in ("pwd,x '{}';", "a['pwd_\u01f0'] => '{}'", "secret !== `{}`")),
]
NOISE = [b" ", b"\n", b"\r\n", b"\\n", b'\\"', b"\\", b"\xff", b"\xe2\x82", "ß".encode(), b"$", b"3 passed in 0.2s"]
OTHER_CASES = str.maketrans("iIsk", "\u0131\u0130\u017f\u212a")  # the letters that re.IGNORECASE takes for these


def patterns():
    """Every pattern that a detector runs, after that detector's place."""
    for place, path in enumerate(secrets._PLUGINS):
        module, name = path.split(".")
        plugin = getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name)
        yield from ((place, pattern) for pattern in plugin.denylist)
    yield -2, secrets._NEWER_FORMS
    yield from ((-1, pattern) for pattern in keyword.QUOTES_REQUIRED_DENYLIST_REGEX_TO_GROUP)


def respelled(rng, text):
    at = rng.randrange(len(text))
    return rng.choice(
        [
            *[text] * 3,
            text.upper(),
            text.swapcase(),
            text.translate(OTHER_CASES),
            text.upper().translate(OTHER_CASES),
            text.replace('"', '\\"').replace(" ", "\\n"),
            text.replace("1", "\u0661"),
            text[:at] + text[at + 1 :],
        ]
    )


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def test_the_clues_are_for_the_installed_release():
    assert not secrets._worth_running(secrets.detectors(), "Nothing here."), "check the clues against its patterns"


def test_another_release_of_detect_secrets_reads_everything():
    program = (
        "from delegation_audit.system import secrets as s; s._CLUES_HOLD_FOR = '0';"
        "assert len(s._worth_running(s.detectors(), 'Nothing here.')) == len(s.detectors())"
    )
    run(sys.executable, "-c", program)


@pytest.mark.parametrize(("place", "pattern"), list(patterns()), ids=lambda value: str(value)[-24:])
@settings(max_examples=15)
@given(data=st.data())
def test_whatever_a_pattern_matches_has_a_clue(place, pattern, data):
    text = data.draw(st.from_regex(pattern, fullmatch=True))
    assert secrets._worth_running([secrets.detectors()[place]], text)


def test_every_letter_that_ignorecase_accepts_is_folded():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    for letter in re.findall("[a-zñ]", everything, re.IGNORECASE):
        (plain,) = [one for one in "abcdefghijklmnopqrstuvwxyzñ" if re.match(one, letter, re.IGNORECASE)]
        assert secrets._worth_running([secrets.Detector("", list, [re.compile(f"<{plain}>")])], f"<{letter}>")


def test_the_samples_are_found_and_cover_every_detector():
    found = [[secret.kind for secret in secrets.scan([f"- - - {sample} .".encode()])] for sample in SAMPLES]
    assert all(found) and {kinds[0] for kinds in found} == {detector.kind for detector in secrets.detectors()}


def test_a_scan_finds_what_the_long_way_finds():
    rng, kinds = random.Random(1), set()
    for _ in range(300):
        seen, seen_the_long_way, data = set(), set(), b""
        for _version in range(2):
            for sample in rng.choices(SAMPLES, k=rng.randint(1, 4)):
                # Some lie across the start or the end of a window.
                padding = b". " * rng.choice([0, 0, 8, rng.randint(720, 770), rng.randint(980, 1030)])
                noise = [b"".join(rng.choices(NOISE, k=rng.randint(0, 3))) for _side in range(2)]
                data += padding + respelled(rng, sample).encode().join(noise) + b"\n" * rng.randint(0, 1)
            chunks = cut(data, rng.choice([7, 100, 1 << 16]))
            expected = list(long_scan(chunks, seen_the_long_way))
            assert list(secrets.scan(chunks, seen)) == expected and seen == seen_the_long_way
            kinds |= {kind for _, kind, _ in expected}
    assert kinds == {detector.kind for detector in secrets.detectors()}


@pytest.mark.parametrize("at", [0, (17 << 16) - 20, 18 << 16])
def test_a_secret_is_found_anywhere_in_a_line_that_comes_in_pieces(at):
    chunks = cut(b"." * at + TOKEN.encode() + b"." * ((18 << 16) - at), 1 << 16)
    found = list(secrets.scan(chunks))
    assert found and found == list(long_scan(chunks, set()))
