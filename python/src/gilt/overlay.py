from __future__ import annotations

import base64
import json
import os
import pathlib
import shutil
import uuid
import weakref
from collections.abc import Mapping, Sequence
from typing import IO, Any

from ._http import BLOCK_BYTES, Server, route
from ._renewal import Renewal
from ._tasks import Variables, stored
from .errors import GiltError
from .types import Actions, Coordinates, ExecResult, Format, OverlayInfo, Path, Score, Step, Task


class Overlay:
    """One machine, through all its resets. Leaving its `with` block removes it, in the process that made this."""

    def __init__(self, server: Server, info: OverlayInfo, ttl_seconds: float | None = None) -> None:
        self.id = info["id"]
        self.info = info
        """As of the last start, reset or `refresh`."""
        self._server = server
        self._path = route("overlays", self.id)
        self._owner = os.getpid()
        self._is_removed = False
        self._renewal = None if ttl_seconds is None else Renewal(server, self._path, ttl_seconds)
        if self._renewal:
            self._renewal.ensure()
            weakref.finalize(self, self._renewal.stop)

    @property
    def instruction(self) -> str | None:
        return self.info.get("instruction")

    def refresh(self) -> OverlayInfo:
        self.info = self._server.call("GET", self._route())
        return self.info

    def step(
        self,
        actions: Actions = (),
        *,
        width: int | None = None,
        format: Format | None = None,
        coordinates: Coordinates | None = None,
        timeout_ms: float | None = None,
    ) -> Step:
        """Performs a model's actions, and returns the screen once that has settled. With none it only looks."""
        options = {"width": width, "format": format, "coordinates": coordinates, "timeout_ms": timeout_ms}
        reply = self._post("step", {"actions": actions, **options})
        for picture in (reply, *reply["results"]):
            if picture and "image" in picture:
                picture["image"] = base64.b64decode(picture["image"])
        return Step(**{name: reply[name] for name in Step.__dataclass_fields__})

    def screenshot(self, *, width: int | None = None, format: Format | None = None) -> bytes:
        """The screen as it is now, settled or not."""
        with self._server.open("GET", self._route("screenshot"), width=width, format=format) as reply:
            return reply.read()

    def exec(
        self,
        argv: Sequence[str],
        *,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes | str | None = None,
        timeout_seconds: float | None = None,
    ) -> ExecResult:
        """Runs a program with no shell in between, for 600 seconds by default. Its failure is a result."""
        encoded = None if stdin is None else base64.b64encode(_bytes_of(stdin)).decode()
        options = {"user": user, "cwd": cwd, "env": env, "stdin": encoded, "timeout_seconds": timeout_seconds}
        reply = self._post("exec", {"argv": argv, **options})
        stdout, stderr = base64.b64decode(reply["stdout"]), base64.b64decode(reply["stderr"])
        return ExecResult(reply["exit_code"], reply["timed_out"], stdout, stderr)

    def spawn(
        self,
        argv: Sequence[str],
        *,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> int:
        """Starts a program that runs on by itself, and returns its process id."""
        return int(self._post("spawn", {"argv": argv, "user": user, "cwd": cwd, "env": env})["pid"])

    def read_file(self, path: str) -> bytes:
        """A relative path is in the home of the image's user."""
        with self._server.open("GET", self._route("file"), path=path) as reply:
            return reply.read()

    def write_file(self, path: str, content: bytes | str | IO[bytes]) -> None:
        body = _bytes_of(content) if isinstance(content, str) else content
        with self._server.open("PUT", self._route("file"), body, path=path) as reply:
            json.load(reply)

    def upload(self, host_path: Path, guest_path: str) -> None:
        """Streams one file into the guest."""
        with open(host_path, "rb") as source:
            self.write_file(guest_path, source)

    def download(self, guest_path: str, host_path: Path) -> None:
        """Streams one file out of the guest. A failure leaves `host_path` as it was."""
        partial = pathlib.Path(host_path).with_name(f".gilt-{uuid.uuid4().hex}")
        try:
            with self._server.open("GET", self._route("file"), path=guest_path) as reply, partial.open("xb") as target:
                shutil.copyfileobj(reply, target, BLOCK_BYTES)
            partial.replace(host_path)
        finally:
            partial.unlink(missing_ok=True)

    def setup(self, task: Path | Task, *, vars: Variables | None = None, password: str | None = None) -> None:
        """Applies a task's setup once, until the next reset."""
        self._post("setup", {"task": stored(self._server, task, vars).id, "password": password})

    def score(self) -> Score:
        """A scoring command that breaks raises `GiltError`, and is never a reward of 0."""
        reply = self._post("score")
        return Score(float(reply["reward"]), reply["output"])

    def snapshot(self, name: str) -> dict[str, Any]:
        return dict(self._post("snapshot", {"name": name}))

    def reset(
        self,
        *,
        task: Path | Task | None = None,
        vars: Variables | None = None,
        to: str | None = None,
        keep: bool | str | None = None,
    ) -> OverlayInfo:
        """Discards all that was done. With `task` or the snapshot `to`, this and all later resets lead there."""
        if vars and task is None:
            raise GiltError("usage", "Variables can be set only when a reset switches to another task")
        task_id = None if task is None else stored(self._server, task, vars).id
        self.info = self._post("reset", {"task": task_id, "to": to, "keep": keep})
        return self.info

    def remove(self) -> None:
        """One that is gone already is no failure."""
        if self._renewal:
            self._renewal.stop()
        try:
            # By now its id may be another overlay's.
            if not self._is_removed:
                self._server.call("DELETE", self._path)
        except GiltError as error:
            if error.code != "not-found":
                raise
        self._is_removed = True

    def close(self) -> None:
        """Removes it, unless this process is a fork of the one that made this."""
        if os.getpid() == self._owner:
            self.remove()

    def __enter__(self) -> Overlay:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gilt.Overlay {self.id}>"

    def _post(self, verb: str, body: Mapping[str, Any] | None = None) -> Any:
        return self._server.call("POST", self._route(verb), body)

    def _route(self, *verb: str) -> str:
        if self._is_removed:
            raise GiltError("not-found", f"The overlay {self.id} was removed")
        if self._renewal:
            self._renewal.ensure()
        return "/".join((self._path, *verb))


def _bytes_of(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content
