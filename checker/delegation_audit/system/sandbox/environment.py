"""The variables that set-up and checks get. Nothing else is passed on, so a token of any name stays behind."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

# Variables that name files or folders that tools need. The sandbox shows those paths too.
LOCATING = (
    *("LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYENV_ROOT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
)
# Poetry, pdm and pipenv install into the environment that these name, and the witness's own is not set-up's to change.
_ACTIVE_ENVIRONMENT = ("VIRTUAL_ENV", "CONDA_PREFIX")
# uv tells that a project has changed by its files' ctime, which no copy can keep. So it builds the project again in
# each check, and asks the index about the build tools unless it is told that its cache has to do.
_OFFLINE = {"UV_OFFLINE": "1"}
# The sandbox's root has no privilege. Composer would still refuse to run scripts, and tar would try to give files away.
_AS_ROOT = {"COMPOSER_ALLOW_SUPERUSER": "1", "TAR_OPTIONS": "--no-same-owner"}
_GENERAL = re.compile(r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|CI")


def passed_on(also: Collection[str]) -> dict[str, str]:
    """The witness's variables that a command gets: the general ones, those that locate tools, and those in `also`."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name in LOCATING or name in also or _GENERAL.fullmatch(name)
    }
    # The programs that rustup puts on PATH look for their toolchains in the home, and a check's home is another.
    rustup_home = os.path.expanduser("~/.rustup")
    if os.path.isdir(rustup_home):
        env.setdefault("RUSTUP_HOME", rustup_home)
    return env


def about_the_sandbox(network: bool) -> dict[str, str]:
    """The variables that tell tools what the sandbox lacks, where they would fail on finding that out."""
    return ({} if network else _OFFLINE) | (_AS_ROOT if os.getuid() == 0 else {})


def with_installed(env: Mapping[str, str], home: str, virtualenvs: Iterable[str]) -> dict[str, str]:
    """The variables where there is a set-up: the programs that it installs come before the witness's own."""
    folders = [*(f"{folder}/bin" for folder in virtualenvs), f"{home}/.local/bin", env.get("PATH", os.defpath)]
    kept = {name: value for name, value in env.items() if name not in _ACTIVE_ENVIRONMENT}
    return kept | {"PATH": os.pathsep.join(folders)}
