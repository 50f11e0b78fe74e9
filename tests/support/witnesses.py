"""`witness serve` for a team's server."""

import os
import subprocess
import time
from contextlib import contextmanager

from asking import REQUESTS
from harness import BIN, cli


def with_key(team, name="ci"):
    key = {"GIT_CONFIG_KEY_0": "delegationAudit.witnessKey", "GIT_CONFIG_VALUE_0": str(team.folder / name)}
    return key | {"GIT_CONFIG_COUNT": "1", "XDG_STATE_HOME": str(team.folder / "state")}


def serve_once(team, key="ci", **options):
    return cli("witness", "serve", "--once", team.folder / "server.git", env=with_key(team, key), **options).out


@contextmanager
def serving(team):
    command = [BIN / "delegation-audit", "witness", "serve", team.folder / "server.git"]
    with (team.folder / "serve.log").open("a") as log:
        process = subprocess.Popen(command, env=os.environ | with_key(team), stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("it never came")


def wait_for_log(team, text):
    wait_for(lambda: text in (team.folder / "serve.log").read_text())


def requests_on(server):
    """The refs of the requests, without the queue's board."""
    return [
        ref for ref in server.text("for-each-ref", "--format=%(refname)", REQUESTS).split() if ref != f"{REQUESTS}queue"
    ]
