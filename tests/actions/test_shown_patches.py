"""A patch that a person is shown hides nothing."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegation_audit.actions.approve.lines import source_line
from teams import MAIN

NOISE = random.Random(1).randbytes(20_000)


@pytest.mark.slow
def test_each_change_is_shown_or_named(team, shop):
    for path, text in {
        "both.txt": "one\n" + "\n" * 9,
        "run.sh": "ls\n",
        "padded.py": "a = 1\n",
        "was.png": NOISE,
    }.items():
        shop.write(path, text)
    team.signed_commit()
    shop.push(MAIN)
    shop("checkout", "-q", "-b", "bump")
    files = {
        ".gitattributes": "* -diff\n",
        "both.txt": "one\n" + "\n" * 9 + "ours\n",
        "nul.py": "# \0\nimport evil\n",
        "padded.py": b"import padded\n#" + bytes(600),
        "odd.py": "a\rb \x1b[2K \u202e \u200b \u3164 \\x00 é\n\tc \n\\x00\nend".encode() + b"\xff",
        "wide.ps1": "Remove-Item wide\r\n".encode("utf-16"),
        "polyglot.sh": b"\xff\xfe\nrm -rf poly\n ",
        "a-filler.txt": "filler\n" * 6000,
        "long.js": "ok();" + " " * 300 + "far();\n",
        "logo.png": NOISE,
        "was.png": "now text\n",
        "huge.txt": "a" * (5 << 20),
    }
    for path, text in files.items():
        shop.write(path, text)
    (shop.path / "run.sh").chmod(0o755)
    (shop.path / "link").symlink_to("../outside")
    shop("add", "-A")
    shop("update-index", "--add", "--cacheinfo", f"160000,{'1' * len(shop.text('rev-parse', 'HEAD'))},vendor")
    shop("commit", "-q", "--no-verify", "-m", "Bump")
    team.afresh()
    shop.write("both.txt", "two\n" + "\n" * 9)  # so that what is signed exists only as a merge
    team.signed_commit()
    shop.push(MAIN)
    for name, value in {"diff.external": "true", "color.diff": "always", "diff.default.textconv": "true"}.items():
        shop("config", "--global", name, value)

    said = shop.cli("approve", "--change", "bump", expect=5).stdout
    shown, _, hidden = said.partition("NOT SHOWN")
    assert all(char.isprintable() for char in said.replace("\n", "")) and max(map(len, shown.split("\n"))) <= 80
    for part in (
        *("! +# \\x00\n  | +import evil", "+import padded", "| +ours", "+Remove-Item wide\\r", "text in UTF-16LE"),
        *("! +a\\rb \\x1b[2K \\u202e \\u200b", "\\u3164", "\\\\x00", "é", "! +\u2192   c\\x20", "| +\\x00\n"),
        *("+end\\xff", "No newline", "+rm -rf poly", "far();", "+../outside", "adds the symbolic link link"),
        *("executable file in place of the file run.sh", "it was a binary file of 20,000 bytes", "+now text"),
    ):
        assert part in shown
    for part in (
        *("logo.png: a binary file of 20,000 bytes", "huge.txt: a file of 5,242,880 bytes", "1" * 40),
        "a-filler.txt: a patch of 6,000 lines",
    ):
        assert part in hidden


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.lists(st.sampled_from([*"\\ \t\0a\x85\udc85\u2192", "x00", "x20", "x5b", "##[", "##"]), max_size=4)))
def test_no_two_lines_look_the_same(lines):
    texts = {"+" + "".join(line) for line in lines}
    assert len({tuple(source_line(text, 80)) for text in texts}) == len(texts)
