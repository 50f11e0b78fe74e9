"""The variables that set-up and checks get. Nothing else is passed on, so a token of any name stays behind."""

import os
import re
from collections.abc import Collection

# Each names files or folders that tools need, so the sandbox shows those too.
LOCATING = (
    *("LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYENV_ROOT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
)
_GENERAL = re.compile(r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|CI")


def passed_on(also: Collection[str]) -> dict[str, str]:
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
