import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest


class MockHub(BaseHTTPRequestHandler):
    """Answers as the Hub does. `server.files` maps (repository, revision, file) to bytes."""

    def do_HEAD(self):
        _, owner, name, _, revision, file = self.path.split("/", 5)
        repository, revision, files = f"{owner}/{name}", unquote(revision), self.server.files
        commit = {"X-Repo-Commit": hashlib.sha1(revision.encode()).hexdigest()}
        content = files.get((repository, revision, file), b"")
        if content:
            status, headers = 200, commit | {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        elif name == "gated":
            status = 401
            headers = {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access is restricted."}
        elif owner == "mirror":
            status, headers = 404, {}
        elif not any(key[0] == repository for key in files):
            status, headers = 401, {"X-Error-Message": "Invalid username or password."}
        elif not any(key[:2] == (repository, revision) for key in files):
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        else:
            status, headers = 404, commit | {"X-Error-Code": "EntryNotFound"}
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub_files(tmp_path, monkeypatch):
    """The files of a Hub on this machine, which the real client is pointed at."""
    constants = pytest.importorskip("huggingface_hub.constants")
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.files = {}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.files
        server.shutdown()
