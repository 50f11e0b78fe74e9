"""The files of a change that decide whether a check passes. The check has to pass without their change too."""

import re
from collections.abc import Sequence

from delegation_audit.journal.records.files import join
from delegation_audit.journal.records.globs import Globs, is_glob
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.journal.records.surface import surface_of

USUAL_TEST_PATHS = (
    "**/{test,tests,Test,Tests,spec,__tests__,__snapshots__,testdata}/",
    "**/{test,tests,conftest}.*",
    "**/{test_,test-}*",
    "**/*{_test,_tests,-test,_spec,.test,.spec,Test,Tests}.*",
    "**/*.{bats,feature}",
    "t/",
)
_MAKE = ("Makefile", "makefile", "GNUmakefile")
# A check that has one of these programs is defined by files that it does not name.
_READ_BY = {
    "make": _MAKE,
    "gmake": _MAKE,
    "just": ("justfile", "Justfile", ".justfile"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "pytest": ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "pyproject.toml", "setup.cfg", "tox.ini"),
    **dict.fromkeys(("npm", "yarn", "pnpm"), ("package.json", ".npmrc")),
}
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_BETWEEN_WORDS = re.compile(r"""[\s'"=;&|<>()`]+""")


def in_test_paths(settings: WitnessSettings, paths: Sequence[str]) -> list[str]:
    """Those of some sorted paths that are tests."""
    return surface_of(USUAL_TEST_PATHS if settings.test_paths is None else settings.test_paths).among(paths)


def named_by(command: str, root: str, paths: Sequence[str]) -> list[str]:
    """The files that a check names. A folder that it names is not among them: that is often the code itself."""
    quoted = [single or double for single, double in _QUOTED.findall(command)]
    words = [word.partition("::")[0] for word in (*_BETWEEN_WORDS.split(command), *quoted) if word.strip("./")]
    # Any word may be the folder that the rest is run in, as after `cd` or `make -C`.
    folders = {root, *(join(root, word) for word in words)}
    implied = [name for word in words for name in _READ_BY.get(word.rpartition("/")[2], ())]
    names = {*words, *implied}
    patterns = [word for word in words if is_glob(word)]
    globs = Globs(patterns)

    def is_named(path: str) -> bool:
        parts = path.split("/")
        for depth in range(len(parts)):
            folder, rest = "/".join(parts[:depth]), "/".join(parts[depth:])
            if folder in folders and (rest in names or f"./{rest}" in names or (patterns and globs.matches(rest))):
                return True
        return path in folders

    return [path for path in paths if is_named(path)]
