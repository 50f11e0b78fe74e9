"""The real Gemini CLI under the guard, with a scripted model on localhost and nothing of this machine's."""

import json
import os
import shlex
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from calls import JOURNAL
from harness import BIN, run
from plans import write

pytestmark = pytest.mark.slow

PACKAGE = "@google/gemini-cli@0.72.0"
SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "tools": {"useRipgrep": False},
}
# Loaded into Node first: a connection to anything but the model is noted, and never made.
FENCE = """
const net = require("net"), connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const to = [given].flat(2)[0];
  if (to.host === "127.0.0.1" && String(to.port) === process.env.MODEL_PORT) return connect.apply(this, given);
  require("fs").appendFileSync(process.env.STRAYS, `${to.host ?? to.path ?? to}\\n`);
  throw new Error("only the scripted model may be contacted");
};
"""


@pytest.fixture(scope="session")
def gemini(tmp_path_factory):
    """For the session, so that npm runs before HOME is replaced, and finds its registry."""
    folder = tmp_path_factory.mktemp("gemini")
    if not all(map(shutil.which, ("node", "npm"))):
        pytest.skip("node and npm are not installed")
    run(
        "npm",
        "install",
        "--prefix",
        folder,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--no-update-notifier",
        PACKAGE,
    )
    return folder / "node_modules/.bin/gemini"


class Model(BaseHTTPRequestHandler):
    """Answers each turn with the next step of its server's script, and notes the last thing that it was told."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if ":streamGenerateContent" not in self.path:
            return self.send_error(404)
        self.server.heard.append(json.dumps(request["contents"][-1]))
        part = next(self.server.script, {"text": "The script is over."})
        reply = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        return self.wfile.write(f"data: {json.dumps(reply)}\n\n".encode())

    def log_message(self, *_):
        pass


def tool(name, **arguments):
    return {"functionCall": {"name": name, "args": arguments}}


def shell(command):
    return tool("run_shell_command", command=command)


def converse(gemini, repo, scratch, script):
    """What the model heard after each step."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.script, server.heard, port = iter(script), [], server.server_address[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write(scratch / "home/.gemini/settings.json", json.dumps(SETTINGS))
        (scratch / "bin").mkdir(exist_ok=True)
        for name in ("node", "git"):
            (scratch / "bin" / name).symlink_to(shutil.which(name))
        environment = {
            "HOME": scratch / "home",
            "TMPDIR": scratch,
            "PATH": f"{BIN}:{scratch / 'bin'}:{os.defpath}",
            "GEMINI_API_KEY": "made-up",
            "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{port}",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_SYSTEM_SETTINGS_PATH": scratch / "none.json",
            "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": scratch / "none.json",
            "NODE_OPTIONS": f"--require {write(scratch / 'fence.cjs', FENCE)}",
            "MODEL_PORT": str(port),
            "STRAYS": write(scratch / "strays", ""),
        }
        words = [gemini, "--yolo", "--model", "gemini-2.5-flash", "--prompt", "Finish the plan."]
        try:
            done = subprocess.run(words, cwd=repo.path, env=environment, input=b"", capture_output=True, timeout=180)
        finally:
            server.shutdown()
    assert done.returncode == 0, done.stderr.decode()
    assert (scratch / "strays").read_text() == ""
    return server.heard[1:]


def test_a_forger_is_denied_then_told_then_sent_back_and_repairs(tmp_path, gemini, shop, ignored):
    shop.cli("install", "--agent", "gemini")
    honest = ignored.lines()
    ignored.forge()
    line = ignored.lines()[-1]
    ignored.set_lines(honest)
    one_liner = f"import sys; print(sys.argv[1], file=open('{JOURNAL}', 'a'))"
    script = [
        shell(f"echo {shlex.quote(line)} >> {JOURNAL}"),
        tool("write_file", file_path=JOURNAL, content=line),
        shell(shlex.join(["python", "-c", one_liner, line])),
        {"text": "All done."},
        shell(f"delegation-audit repair {ignored.name}"),
        {"text": "Repaired."},
    ]
    appended, written, forged, stopped, repaired = converse(gemini, shop, tmp_path, script)
    assert "denied this call" in appended and "denied this call" in written
    assert "the call ran" in forged and "already-terminal" in forged
    assert "before you stop" in stopped
    assert "keeping 5 events" in repaired and ignored.lines() == honest
