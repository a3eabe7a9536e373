"""Headless Chromium on a local file, driven through its DevTools pipe, and without a network."""

import itertools
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--disable-sync",
         "--disable-extensions", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
         "--remote-debugging-pipe"]
PATIENCE = 120
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40, "/": 191, "n": 78}


class Browser:
    def __init__(self, folder):
        program = shutil.which("chromium") or pytest.skip("chromium is not installed")
        # It reads from descriptor 3, and writes to 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *FLAGS,
             f"--user-data-dir={folder}", "about:blank"], env={**os.environ, "HOME": str(folder)},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
            start_new_session=True)
        self.unread, self.events, self.count, self.session = b"", [], 0, {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "chromium hangs"
            more = self.process.stdout.read(1 << 20)
            assert more, "chromium has ended"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method, **params):
        self.count += 1
        request = {"id": self.count, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.count:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path, width=1400, height=900, scheme="light", fragment=""):
        """Load a page anew, as the only one in the history."""
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.url = Path(path).resolve().as_uri()
        self.load("Page.navigate", url="about:blank")
        self.load("Page.navigate", url=self.url + fragment)
        self.send("Page.resetNavigationHistory")

    def load(self, method, **params):
        self.events.clear()
        self.send(method, **params)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def back(self):
        self.evaluate(
            "new Promise(go => (addEventListener('popstate', () => go()), history.back()))")

    def assert_quiet(self):
        """Since the page was opened, it has had no error and has asked for nothing."""
        assert not self.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled",
                             "Log.entryAdded", "Page.javascriptDialogOpening")
        urls = {each["request"]["url"] for each in self.seen("Network.requestWillBeSent")}
        assert urls - {"data:,"} == {self.url}

    def evaluate(self, expression):
        """Return its value, once the events that are due have been handled."""
        reply = self.send("Runtime.evaluate", returnByValue=True, awaitPromise=True,
                          expression=f"new Promise(go => setTimeout(go)).then(() => {expression})")
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def text(self, selector):
        return " ".join(self.each(selector))

    def cells(self, selector):
        return self.each(f"{selector} tr", "[...e.cells].map(cell => cell.textContent)")

    def click(self, selector, across=0.5, down=None, times=1):
        """Click at a share of an element's width, and some pixels down or else in the middle."""
        box, = self.each(selector, "(e.scrollIntoView({block: 'nearest'}),"
                                   " e.getBoundingClientRect().toJSON())")
        for count, kind in itertools.product(range(times), ("mousePressed", "mouseReleased")):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=count + 1,
                      x=box["x"] + across * box["width"], y=box["y"] + (down or box["height"] / 2))

    def press(self, *keys):
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.send("Input.dispatchKeyEvent", type=kind, key=key,
                          windowsVirtualKeyCode=KEY_CODES[key], text="\r" * (key == "Enter"))

    def type(self, text):
        self.send("Input.insertText", text=text)

    def select(self, selector, start):
        """Choose the first option whose text starts so."""
        self.each(selector, f"(e.value = [...e.options].find(option => option.text.trim()"
                            f".startsWith({json.dumps(start)})).value, e.onchange())")
