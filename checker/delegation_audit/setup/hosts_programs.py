"""The programs that a policy's set-up and checks call, and the commands that put them on a host's machine."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_FROM_PYPI = ("uv", "poetry", "pdm", "pipenv")
# Corepack gives each project the yarn that it names, and pnpm 10 does that itself. Both run on Debian's Node.js.
_FROM_NPM = {"pnpm": "pnpm@10", "yarn": "corepack@0.34", "bun": "bun"}
_FROM_APT = {
    "npm": "npm",
    "npx": "npm",
    "node": "nodejs",
    "cargo": "cargo",
    "go": "golang-go",
    "mvn": "maven default-jdk-headless",
    "java": "default-jdk-headless",
    "bundle": "ruby-bundler ruby-dev",
    "composer": "composer php-mbstring php-xml",
    "mix": "elixir erlang-dev erlang-inets erlang-ssl",
    "just": "just",
}
_STANDS_FOR = {"./mvnw": "java", "./gradlew": "java"}


class Installer(NamedTuple):
    """How one host's machine installs a package of each kind. `{}` stands for the package."""

    apt: str
    pypi: str
    npm: str


def programs_called(commands: Iterable[str]) -> list[str]:
    """The programs in some shell commands that we know how to install, each after what installing it takes."""
    words = [_STANDS_FOR.get(word, word) for command in commands for word in re.split(r"[\s;&|()]+", command)]
    known = [word for word in words if word in _FROM_PYPI or word in _FROM_NPM or word in _FROM_APT]
    return list(dict.fromkeys(["npm", *known] if _FROM_NPM.keys() & known else known))


def install_commands(programs: Iterable[str], installer: Installer) -> list[str]:
    """A shell command for each program, which installs it unless the machine has it."""
    commands = []
    for program in programs:
        if program in _FROM_PYPI:
            install = installer.pypi.format(program)
        elif program in _FROM_NPM:
            install = installer.npm.format(_FROM_NPM[program])
        else:
            install = installer.apt.format(_FROM_APT[program])
        # A machine's own yarn is the first generation, which refuses a project that names a later one.
        commands.append(
            f"({install}) && command -v yarn" if program == "yarn" else f"command -v {program} || ({install})"
        )
    return commands
