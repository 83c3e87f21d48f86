"""A provider for OSWorld's harness over gilt's HTTP API, with only the standard library.

Run `gilt serve` on the same computer, then:

    import gilt_provider
    gilt_provider.install("API_ADDRESS")
    env = DesktopEnv(provider_name="docker", path_to_vm="osworld")  # path_to_vm is gilt's image
"""

import contextlib
import json
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid

TTL_SECONDS = 300
# The address holds the token: keep it from any proxy.
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def install(server, record=False):
    """Has DesktopEnv use gilt. "docker" then only tells it that a new machine is clean. Only OSWorld's own disk can record."""
    import desktop_env.desktop_env as harness

    harness.create_vm_manager_and_provider = lambda *_, **__: (None, GiltProvider(server))
    if not record:
        # It would try each of these three times in every episode, with pauses.
        harness.PythonController.start_recording = harness.PythonController.end_recording = lambda *_, **__: None


class GiltProvider:
    """One machine. A name that `save_state` was not given stands for the image itself, as "init_state" does."""

    def __init__(self, server):
        self.server = server.rstrip("/")
        self.overlay = None
        self.snapshots = {}
        self.stopped = threading.Event()

    def start_emulator(self, path_to_vm, headless=True, os_type=None, **_):
        # The harness calls this after each revert too.
        if self.overlay is None:
            self.overlay = self._start({"image": path_to_vm})
            self.stopped = threading.Event()
            threading.Thread(target=self._keep_alive, args=[self.stopped], daemon=True).start()

    def get_ip_address(self, path_to_vm):
        """The host, then the ports of the server, Chrome, the screen and VLC."""
        ports = self.overlay["ports"]
        api, screen = (urllib.parse.urlsplit(self.overlay.get(link, "")).port or 0 for link in ("api_url", "vnc_url"))
        # A disk that forwards 5000 has OSWorld's own server. Otherwise the gateway stands in for it.
        return f"127.0.0.1:{ports.get('5000', api)}:{ports.get('9222', 0)}:{screen}:{ports.get('8080', 0)}"

    def save_state(self, path_to_vm, snapshot_name):
        earlier = self.snapshots.get(snapshot_name)
        name = f"osworld-{uuid.uuid4().hex[:12]}"
        self._call("POST", f"overlays/{self.overlay['id']}/snapshot", {"name": name})
        self.snapshots[snapshot_name] = name
        if earlier:
            self._call("DELETE", f"snapshots/{earlier}")

    def revert_to_snapshot(self, path_to_vm, snapshot_name):
        snapshot = self.snapshots.get(snapshot_name)
        if self.overlay.get("snapshot") == snapshot:
            self._call("POST", f"overlays/{self.overlay['id']}/reset")
        else:
            old, self.overlay = self.overlay, self._start({"from": snapshot} if snapshot else {"image": path_to_vm})
            self._call("DELETE", f"overlays/{old['id']}")
        return path_to_vm

    def stop_emulator(self, path_to_vm, *_, **__):
        self.stopped.set()
        overlay, self.overlay = self.overlay, None
        if overlay:
            self._call("DELETE", f"overlays/{overlay['id']}")
        while self.snapshots:
            self._call("DELETE", f"snapshots/{self.snapshots.popitem()[1]}")

    def _start(self, origin):
        # The harness takes only a host and a port, so there is no place for a token.
        return self._call("POST", "overlays", {**origin, "auth": False, "ttl_seconds": TTL_SECONDS})

    def _keep_alive(self, stopped):
        """If this program crashes, the overlay goes when its time is up."""
        while not stopped.wait(TTL_SECONDS / 5):
            with contextlib.suppress(OSError, RuntimeError, TypeError):
                self._call("POST", f"overlays/{self.overlay['id']}/renew")

    def _call(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        for _ in range(60):
            try:
                with opener.open(urllib.request.Request(f"{self.server}/v1/{path}", data, method=method), timeout=3600) as reply:
                    return json.load(reply)
            except urllib.error.HTTPError as error:
                if error.code != 503:
                    raise RuntimeError(json.load(error)["detail"]) from None
                time.sleep(int(error.headers["Retry-After"]))
        raise RuntimeError("The host stayed short of memory")
