"""Stands in for the servers that OSWorld's and cua-bench's disks bring, as far as gilt uses them. Arguments: the kind, the port."""

import base64
import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

kind, port, *address = sys.argv[1:]


def run(command):
    # As the real ones do, this takes output as text and waits for all who hold it open.
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=120)


def osworld(path, content_type, body):
    if path == "/execute":
        request = json.loads(body)
        assert content_type == "application/json" and request["shell"] is True
        result = run(request["command"])
        return json.dumps({"status": "success", "output": result.stdout, "error": result.stderr, "returncode": result.returncode}).encode()
    _, *parts, _ = body.split(b"--" + content_type.split("boundary=")[1].encode())
    pairs = [part[2:-2].split(b"\r\n\r\n", 1) for part in parts]
    form = {header.split(b'"')[1].decode(): value for header, value in pairs}
    if path == "/file":
        return open(form["file_path"], "rb").read()
    with open(form["file_path"], "wb") as file:
        file.write(form["file_data"])
    return b"File Uploaded"


def computer_server(path, content_type, body):
    assert len(body) < 10_000_000
    request = json.loads(body)
    command, params = request["command"], request["params"]
    try:
        if command == "run_command":
            result = run(params["command"])
            reply = {"stdout": result.stdout, "stderr": result.stderr, "return_code": result.returncode}
        elif command == "read_bytes":
            reply = {"content_b64": base64.b64encode(open(params["path"], "rb").read()).decode()}
        else:
            assert command == "write_bytes"
            with open(params["path"], "wb") as file:
                file.write(base64.b64decode(params["content_b64"]))
            reply = {}
    except OSError as error:
        reply = {"success": False, "error": str(error)}
    return f"data: {json.dumps({'success': True, **reply})}\n\n".encode()


answer, paths = {"osworld": (osworld, ["/execute", "/file", "/setup/upload"]), "computer-server": (computer_server, ["/cmd"])}[kind]


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.reply(200 if self.path == "/status" else 404, kind.encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path not in paths:
            return self.reply(404)
        try:
            self.reply(200, answer(self.path, self.headers["Content-Type"], body))
        except FileNotFoundError:
            self.reply(404)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer((address[0] if address else "0.0.0.0", int(port)), Handler)
print(server.server_port, flush=True)
server.serve_forever()
