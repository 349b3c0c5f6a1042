"""Debian's headless Chromium, driven over its DevTools pipe. It can resolve no name, so it reaches nothing."""

from __future__ import annotations

import base64
import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lab import packages
from lab.errors import LabError

PACKAGES = ("chromium-headless-shell", "fonts-inter")
# Chromium takes commands on descriptor 3, and answers on 4.
_COMMAND = ("sh", "-c", 'exec chromium-headless-shell "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh")
_FLAGS = (
    *("--remote-debugging-pipe", "--disable-gpu", "--hide-scrollbars", "--font-render-hinting=none"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"),
    # Its sandbox refuses to run as root. It opens only pages that we wrote.
    *("--no-sandbox", "--disable-dev-shm-usage"),
)


class Page:
    def __init__(self, commands: IO[bytes], answers: IO[bytes]) -> None:
        self._commands, self._answers, self._unread = commands, answers, b""
        self._numbers, self._session = itertools.count(1), dict[str, str]()
        self._events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def open(self, file: Path, *, width: int = 1120, dark: bool = False, scale: float = 1) -> None:
        self._events.clear()
        self._width, self._scale = width, scale
        self._resize(800)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.call("Page.navigate", url=file.resolve().as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._read())

    def evaluate(self, script: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise LabError(f"The script failed: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def screenshot(self, down_to: str = "main", most: int = 6000) -> bytes:
        """A PNG from the top of the page to the end of the element that this selector names."""
        bottom = f"Math.ceil(document.querySelector({json.dumps(down_to)}).getBoundingClientRect().bottom)"
        # Rows are laid out only once they are in view, which changes the height.
        self._resize(most)
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self._resize(min(most, self.evaluate(bottom) + 14))
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def picture_of(self, selector: str) -> bytes:
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(f"{element}.scrollIntoView(); {element}.getBoundingClientRect().toJSON()")
        top = box["y"] + self.evaluate("scrollY")
        clip = {"x": box["x"], "y": top, "width": box["width"], "height": box["height"], "scale": 1}
        return base64.b64decode(self.call("Page.captureScreenshot", clip=clip)["data"])

    @property
    def requests(self) -> list[str]:
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    @property
    def errors(self) -> list[Any]:
        return [*self._seen("Log.entryAdded"), *self._seen("Runtime.exceptionThrown")]

    def call(self, method: str, **parameters: object) -> Any:
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": parameters, **self._session}
        self._commands.write(json.dumps(command).encode() + b"\0")
        while (message := self._read()).get("id") != number:
            self._events.append(message)
        if "error" in message:
            raise LabError(f"Chromium refused {method}: {message['error']}")
        return message["result"]

    def _resize(self, height: int) -> None:
        size = {"width": self._width, "height": height, "deviceScaleFactor": self._scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def _seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event.get("method") == method]

    def _read(self) -> Any:
        while b"\0" not in self._unread:
            if not (more := self._answers.read(1 << 20)):
                raise LabError("Chromium has ended.")
            self._unread += more
        message, _end, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def browser() -> Iterator[Page]:
    packages.require(*PACKAGES)
    pipe = subprocess.PIPE
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*_COMMAND, *_FLAGS, f"--user-data-dir={profile}"]
        # It ends when its pipe is closed.
        with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
            assert process.stdin
            assert process.stdout
            yield Page(process.stdin, process.stdout)
