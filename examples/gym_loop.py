"""A Gym-style loop over gilt's HTTP API, with only the standard library.

Run `gilt serve`, then: python3 gym_loop.py API_ADDRESS [IMAGE]
"""

import base64
import json
import sys
import time
import urllib.error
import urllib.request

# The server is this computer or a neighbour, and its address holds the token: keep it from any proxy.
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request(method, url, body=None):
    data = None if body is None else json.dumps(body).encode()
    for _ in range(60):
        try:
            with opener.open(urllib.request.Request(url, data, method=method), timeout=900) as reply:
                return reply.read().decode()
        except urllib.error.HTTPError as error:
            if error.code != 503:
                raise RuntimeError(json.load(error)["detail"]) from None
            time.sleep(int(error.headers["Retry-After"]))
    raise RuntimeError("The host stayed short of memory")


class DesktopEnv:
    def __init__(self, server, image):
        # If this program crashes, the overlay goes five minutes after its last renewal.
        overlay = json.loads(request("POST", f"{server}/v1/overlays", {"image": image, "ttl_seconds": 300}))
        self.control = f"{server}/v1/overlays/{overlay['id']}"
        self.gateway = overlay["api_url"]

    def command(self, command, **params):
        reply = request("POST", f"{self.gateway}/cmd", {"command": command, "params": params})
        result = json.loads(reply.removeprefix("data: "))
        if not result["success"]:
            raise RuntimeError(result["error"])
        return result

    def observe(self):
        request("POST", f"{self.control}/renew")
        return base64.b64decode(self.command("screenshot")["image_data"])

    def reset(self):
        request("POST", f"{self.control}/reset")
        return self.observe()

    def step(self, action):
        self.command(**action)
        time.sleep(0.5)
        return self.observe(), self.reward()

    def reward(self):
        return int(self.command("file_exists", path="~/done.txt")["exists"])

    def close(self):
        request("DELETE", self.control)


def policy(env, screenshot, turn):
    """Your model goes here. This one ignores the picture: it opens a terminal and makes the file."""
    if turn == 0:
        return {"command": "launch", "app": "xfce4-terminal"}
    if not env.command("get_application_windows", app="user@")["windows"]:
        return {"command": "move_cursor", "x": 500, "y": 400}
    return {"command": "type_text", "text": "touch done.txt\n"}


env = DesktopEnv(sys.argv[1].rstrip("/"), sys.argv[2] if len(sys.argv) > 2 else "linux-docker")
try:
    for episode in (1, 2):
        screenshot = env.reset()
        before = reward = env.reward()
        for turn in range(100):
            screenshot, reward = env.step(policy(env, screenshot, turn))
            if reward:
                break
        print(f"episode {episode}: reward {before} -> {reward}, last screenshot {len(screenshot)} bytes")
finally:
    env.close()
