"""Each input that the guard or its installer parses, at its worst, under a cap on processor time and on memory."""

import json
import shlex

import pytest

from calls import JOURNAL, PLAN, denied, payload
from harness import BIN, run
from plans import write

CAPPED = 'ulimit -t 20 && ulimit -v 1000000 && exec "$@"'
MILLION = 1_000_000
DOUBLED = "a=xxxxxxxx;" + "a=$a$a;" * 40
FORGERY = f"\necho x >> {JOURNAL}"

# These are read to their end, so a forgery after them is denied.
READ = {
    "a variable that doubles": DOUBLED + "rm $a",
    "a here-document of one line": "cat <<EOF >notes\n" + "$a b " * 33_000 + "\nEOF",
    "a quoted here-document": "cat <<'EOF' >notes\n" + "$a b " * 200_000 + "\nEOF",
    "a here-document of many lines": "cat <<EOF >notes\n" + "$a and some more text on the line\n" * 10_000 + "EOF",
    "a long string": 'echo "' + "a b " * 200_000 + '" >notes',
    "braces that multiply": "rm " + "{a,b}" * 60,
    "a brace that is not closed": "rm {" + "," * MILLION,
    "a path that no system opens": "rm " + "a/" * 400_000,
    "a long script": "cd . && make build | tee log && rm -f a.o\n" * 500 + "true",
}
REFUSED = {
    "a variable that is used without end": "a=xxxxxxxx;" + "a=$a$a;" * 13 + "rm " + "$a" * 50_000,
    "loops in loops": "for a in {1,2}{1,2}{1,2}{1,2}{1,2}{1,2}; do " * 8 + "rm x;" + "done;" * 8,
    "a script that runs itself": "a='eval $a; eval $a'; eval $a",
    "a glob that goes round": "rm " + "{,}" * 11 + ".*/../" * 40 + "x",
    "long words that multiply": "rm " + "{a,b}" * 20 + "x" * MILLION,
    "many paths": "rm " + "x " * 100_000,
    "deep paths": "cp " + "a " * 50_000 + "../shop/" * 400,
    "wrappers in wrappers": "env " * 50_000 + "rm x",
    "subshells in subshells": "( " * 5000 + "rm x" + " )" * 5000,
    "a pipeline with no end": "rm x;" + "$a|" * 100_000,
    "nothing but syntax errors": "rm x;" + ")" * 200_000,
    "a command past the limit": "rm " + "x" * 2 * MILLION,
}


def capped(program, *arguments, cwd, stdin=None, expect=None):
    done = run("sh", "-c", CAPPED, "sh", BIN / program, *arguments, cwd=cwd, stdin=stdin, expect=expect)
    assert done.returncode in (0, 1, 2) and "out of memory" not in done.out, done.out
    return done


def hook(repo, text, *, expect, agent="claude"):
    return capped("delegation-audit-hook", "agent", "--agent", agent, cwd=repo.path, stdin=text, expect=expect).stderr


def test_a_large_command_is_still_judged(shop, ignored):
    for name, command in READ.items():
        assert "a plan's journal" in hook(shop, payload(shop.path, command=command + FORGERY), expect=None), name


@pytest.mark.slow
def test_a_command_that_is_too_much_to_read_is_let_through_with_the_cause(shop, ignored):
    for name, command in REFUSED.items():
        assert "did not judge" in hook(shop, payload(shop.path, command=command), expect=None), name


def test_a_long_line_of_a_here_document_keeps_its_meaning(shop, ignored):
    padding = "echo $HOME " * 100
    denied(shop, command=f"cat <<EOF >notes\n{padding} $(rm {JOURNAL}) {padding}\nEOF")
    denied(shop, command=f"bash <<EOF\n{padding}; rm {'./' * 100}$PWD/x $PWD/{'./' * 100}{JOURNAL}\nEOF")
    denied(shop, command=f"cat <<EOF >notes\n{padding}\nEOF\nrm {shlex.quote('./' * 200 + JOURNAL)} $a")


def test_many_writes_in_a_plan_are_judged(shop, ignored):
    paths = " ".join(f"{PLAN}/views/{number}" for number in range(3000))
    assert "a plan's journal" in hook(shop, payload(shop.path, command=f"rm {paths} {JOURNAL}"), expect=2)


@pytest.mark.slow
def test_a_payload_at_its_worst(shop, ignored):
    def patch(count, path):
        lines = "".join(f"*** Add File: {path}{number}\n" for number in range(count))
        return payload(shop.path, agent="codex", tool_name="apply_patch", tool_input={"command": lines})

    large = {"file_path": JOURNAL, "content": "x" * 30 * MILLION}
    assert "a plan's journal" in hook(shop, payload(shop.path, path=JOURNAL, tool_input=large), expect=2)
    assert "a plan's journal" in hook(shop, payload(shop.path, path=JOURNAL, extra=[[]] * MILLION), expect=2)
    assert not hook(shop, patch(2000, "src/a"), expect=0, agent="codex")
    assert not hook(shop, payload(shop.path, "after", command="a/" * 5 * MILLION + ".dwp"), expect=0)
    assert "too much to read" in hook(shop, patch(200_000, "src/a"), expect=1, agent="codex")
    assert "too much to read" in hook(shop, patch(5000, "a/" * 2000), expect=1, agent="codex")
    assert "4096 characters" in hook(shop, payload(shop.path, path="a/" * MILLION), expect=1)
    assert "4096 characters" in hook(shop, payload("/a" * MILLION, "after"), expect=1)
    assert "32 MiB" in hook(shop, " " * 40 * MILLION, expect=1)
    for text in ("[" * MILLION, '{"a": ' + "1" * MILLION + "}"):
        assert "not a JSON object" in hook(shop, text, expect=1)


SETTINGS = {
    "comments that are not closed": "/* " * 300_000,
    "strings that are not closed": '\\"' * 400_000,
    "a long number": '{"a": 0.' + "1" * MILLION + "}",
    "deep and wide": '{\n        "a": ' + "[" * 900 + "0," * 400_000 + "0" + "]" * 900 + "}",
    "too wide to indent": '{\n        "a": ' + "[" * 30 + "0," * 400_000 + "0" + "]" * 30 + "}",
    "past the limit": json.dumps({"a": "x" * 2 * MILLION}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_settings_at_their_worst_are_left_as_they_are(shop, name):
    file = shop.write(".claude/settings.json", SETTINGS[name])
    assert "edit it by hand" in capped("delegation-audit", "install", "--agent", "claude", cwd=shop.path, expect=2).out
    assert "0 hazards" in capped("delegation-audit", "doctor", cwd=shop.path).out
    assert file.read_text() == SETTINGS[name]


@pytest.mark.parametrize("key", ["a." * 400_000 + "a", '"\\"".' * 150_000 + "a"], ids=["bare", "quoted"])
def test_a_codex_config_with_an_endless_key_is_refused(tmp_path, shop, key):
    write(tmp_path / "home/.codex/config.toml", f"{key} = 1\n")
    said = capped("delegation-audit", "install", "--agent", "codex", "--user", cwd=shop.path, expect=2).out
    assert "nests deeper" in said
    assert "does not trust" in capped("delegation-audit", "doctor", cwd=shop.path, expect=1).out


@pytest.mark.slow
def test_a_large_codex_config_takes_the_trust(tmp_path, shop):
    projects = "".join(f'[projects."/work/{number}"]\ntrust_level = "trusted"\n' for number in range(15_000))
    write(tmp_path / "home/.codex/config.toml", projects)
    capped("delegation-audit", "install", "--agent", "codex", "--user", cwd=shop.path, expect=0)
    assert "Codex runs it in every folder" in capped("delegation-audit", "doctor", cwd=shop.path, expect=0).out
