"""Our shell avoids what only GNU's tools or bash accept, and what newer git refuses."""

import re

import pytest

from harness import PROJECT, run

SCRIPTS = [*sorted(PROJECT.glob("examples/*.sh")), PROJECT / "hooks/hook.sh"]
# Each pattern, with a line that it is to catch and the portable form of that line.
UNPORTABLE = {
    r"""\bsed .*["'][\d,$]*\{.*[^;\s]\s*\}["']""": ("sed -n '7{s/a/b/; p}'", "sed -n '7{s/a/b/; p;}'"),
    r"\bsed (-\w+ )*-\w*[irsz]": ("sed -i s/a/b/ x", "sed s/a/b/ x"),
    r"\b(sed|grep) [^|]*\\[+?|sSwWb<>]": (r"grep 'a\+'", "grep 'aa*'"),
    r"\bgrep (-\w+ )*-\w*[oPrRwzABCm]": ("grep -qo a", "grep -q a"),
    r"\b(sed|grep|cp|mv|rm|mkdir|mktemp|head|tail|sort) (-\w+ )*--\w": ("rm -f --verbose a", "rm -f -- a"),
    r"\b(realpath|readlink|seq|tac|timeout|source) |\becho -|\bcp -\w*a": ('$(realpath "$1")', '"$PWD/$1"'),
    r"\[\[ |<\(|<<<|&>|^\s*local ": ("cat <(ls)", "ls | cat"),
    r"""(\bcd|\bgit .*-C) \S+\.git\b""": ("git -C ../a.git log", "git --git-dir=../a.git log"),
}


@pytest.mark.parametrize("pattern", UNPORTABLE)
def test_no_script_has_an_unportable_form(pattern):
    bad, good = UNPORTABLE[pattern]
    assert re.search(pattern, bad) and not re.search(pattern, good)
    lines = [line for path in (*SCRIPTS, PROJECT / "Makefile") for line in path.read_text().splitlines()]
    assert [line for line in lines if not line.lstrip().startswith("#") and re.search(pattern, line)] == []


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_sh_parses_each_script(path):
    run("sh", "-n", path)
