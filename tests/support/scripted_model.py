"""Runs an agent program against a model that follows a script, and prints what the model was told.

It is started in a network namespace of its own, so the agent can reach this model and nothing else. Standard input is
a JSON object with the agent's `words`, its `environment` and the `script`.
A step is a text, or a tool's name and input.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8123
URL = f"http://127.0.0.1:{PORT}"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def gemini_events(step, _):
    part = {"text": step} if isinstance(step, str) else {"functionCall": {"name": step[0], "args": step[1]}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def anthropic_events(step, turn):
    if isinstance(step, str):
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{turn}", "name": step[0], "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(step, turn):
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    elif isinstance(step[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{turn}", "name": step[0], "input": step[1]}
    else:
        item = {"type": "function_call", "call_id": f"call_{turn}", "name": step[0], "arguments": json.dumps(step[1])}
    item |= {"id": f"item_{turn}", "status": "completed"}
    response = {"id": f"resp_{turn}", "object": "response", "created_at": 0, "model": "scripted", "output": []}
    return [
        {"type": "response.created", "response": response | {"status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response | {"status": "completed", "output": [item]}},
    ]


# By the end of the request's path: the field that holds the conversation, and the form of a reply.
APIS = {
    ":streamGenerateContent": ("contents", gemini_events),
    "/messages": ("messages", anthropic_events),
    "/responses": ("input", openai_events),
}


def since_last_reply(conversation):
    replies = [
        at
        for at, item in enumerate(conversation)
        if item.get("role") in ("assistant", "model") or item.get("type") in ("function_call", "custom_tool_call")
    ]
    return conversation[replies[-1] + 1 :] if replies else conversation


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for ending, api in APIS.items() if self.path.partition("?")[0].endswith(ending)), None)
        if api is None:
            self.send_error(404)
            return
        field, events_for = api
        step = "Nothing to say."
        if request.get("tools"):  # a request without them is for a title or the like
            self.server.heard.append(json.dumps(since_last_reply(request[field])))
            step = next(self.server.script, "The script is over.")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events_for(step, len(self.server.heard)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def main():
    given = json.load(sys.stdin)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with ThreadingHTTPServer(("127.0.0.1", PORT), Model) as server:
        server.script, server.heard = iter(given["script"]), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        done = subprocess.run(given["words"], env=given["environment"], input=b"", stdout=sys.stderr, timeout=240)
    json.dump(server.heard[1:], sys.stdout)
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()
