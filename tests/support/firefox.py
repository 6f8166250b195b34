"""Headless Firefox, driven through Marionette: Playwright drives only its own patched build."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager

import psutil

_ELEMENT_KEY = "element-6066-11e4-a52e-4f735466cecf"
_ENTER_KEY = "\ue007"
# Marionette applies its own preferences for automation too, which turn off updates, telemetry and safe browsing.
_PREFERENCES = {
    "marionette.port": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.push.connection.enabled": False,
    "focusmanager.testmode": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}
# nsITextInputProcessor is the interface through which Firefox's own tests act as an input method.
_COMPOSE_SCRIPT = """
const [drafts, text] = arguments;
const processor = Cc["@mozilla.org/text-input-processor;1"].createInstance(Ci.nsITextInputProcessor);
processor.beginInputTransactionForTests(window);
for (const draft of drafts) {
  processor.setPendingCompositionString(draft);
  processor.appendClauseToPendingComposition(draft.length, processor.ATTR_RAW_CLAUSE);
  processor.setCaretInPendingComposition(draft.length);
  processor.flushPendingComposition();
}
const enter = new window.KeyboardEvent("", { key: "Enter", code: "Enter", keyCode: 13 });
processor.commitCompositionWith(text, enter);
"""


class Firefox:
    def __init__(self, stream, download_directory, timeout_s):
        self._stream = stream
        self._download_directory = download_directory
        self._timeout_s = timeout_s
        self._read_message()  # the server's greeting
        self.send_command("WebDriver:NewSession", timeouts={"script": timeout_s * 1000})

    def send_command(self, name, **parameters):
        message = json.dumps([0, 1, name, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read_message()
        assert error is None, error
        return result.get("value")

    def run_script(self, script, *arguments):
        return self.send_command("WebDriver:ExecuteScript", script=script, args=arguments)

    def wait_for_value(self, get_value, expected):
        _wait_for_value(get_value, expected, self._timeout_s)

    def click_element(self, selector):
        self.send_command("WebDriver:ElementClick", id=self._find_element(selector))

    def press_enter(self, selector):
        self.send_command("WebDriver:ElementSendKeys", id=self._find_element(selector), text=_ENTER_KEY)

    def compose_text(self, drafts, text):
        """Show each of `drafts` as an input method's pending text, then commit `text` with the Enter key."""
        self.send_command("Marionette:SetContext", value="chrome")
        self.run_script(_COMPOSE_SCRIPT, drafts, text)
        self.send_command("Marionette:SetContext", value="content")

    def download_file(self, selector):
        """Click the link at `selector`, and return the path of the finished download."""
        name = self.run_script("return document.querySelector(arguments[0]).download", selector)
        path = self._download_directory / name
        self.click_element(selector)
        self.wait_for_value(lambda: _has_content(path), True)  # an empty file reserves the name until the end
        return path

    def _find_element(self, selector):
        return self.send_command("WebDriver:FindElement", using="css selector", value=selector)[_ELEMENT_KEY]

    def _read_message(self):
        length = b""
        while (character := self._stream.read(1)) != b":":
            assert character, "Firefox closed the connection"
            length += character
        return json.loads(self._stream.read(int(length)))


@contextmanager
def launch_firefox(executable, directory, timeout_s):
    """Start `executable` with its profile, downloads and log in `directory`."""
    profile = directory / "profile"
    download_directory = directory / "downloads"
    profile.mkdir()
    download_directory.mkdir()
    preferences = _PREFERENCES | {"browser.download.dir": str(download_directory)}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [executable, "--headless", "--no-remote", "--marionette", "--remote-allow-system-access"]
    environment = os.environ | {"HOME": str(directory), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen([*command, "--profile", profile], env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            port_file = profile / "MarionetteActivePort"
            _wait_for_value(lambda: _has_content(port_file) or process.poll() is not None, True, timeout_s)
            assert process.poll() is None, (directory / "log").read_text()
            address = ("127.0.0.1", int(port_file.read_text()))
            with socket.create_connection(address, timeout_s) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream, download_directory, timeout_s)
        finally:
            children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.kill()
            psutil.wait_procs(children, timeout=5)  # they exit when their parent has


def _has_content(path):
    try:
        return path.stat().st_size > 0
    except FileNotFoundError:
        return False


def _wait_for_value(get_value, expected, timeout_s):
    deadline = time.monotonic() + timeout_s
    while (actual := get_value()) != expected:
        assert time.monotonic() < deadline, f"expected {expected!r}, and got {actual!r}"
        time.sleep(0.1)
