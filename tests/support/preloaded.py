"""Starts the installed command in a child of a process that has typer loaded, which takes longer than most commands.

The child has its own arguments, folder, environment and streams, and imports the product for itself.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def run(words, cwd, stdin, timeout):
    """Like subprocess.run with text output, for one caller at a time."""
    server = _server(os.getpid())
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for stream, text in zip(streams, (stdin, "", ""), strict=True):
            stream.write_text(text)
        request = words, os.path.abspath(cwd or "."), dict(os.environ), list(map(str, streams)), timeout
        print(json.dumps(request), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        if code == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(words, timeout)
        return subprocess.CompletedProcess(words, code, *(one.read_text(errors="replace") for one in streams[1:]))


@cache
def _server(of_process):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-P", __file__], cwd="/", text=True, **pipes)


def _become(words, cwd, env, streams, timeout):
    signal.alarm(timeout)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")
    sys.exit()


def _serve():
    import typer

    def command(word: str = ""):
        pass

    with suppress(SystemExit):
        typer.run(command)  # it loads much of itself only when it parses
    for line in sys.stdin:
        child = os.fork() or _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
