"""The page in headless Firefox."""

import shutil
import zipfile

import pytest

from tests.support.firefox import launch_firefox
from tests.support.serve import TEXTS, TIMEOUT_SECONDS


@pytest.fixture(scope="module")
def firefox_path():
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no firefox on PATH; `make browser` installs it")
    return path


@pytest.fixture(scope="module")
def firefox(firefox_path, server, tmp_path_factory):
    with launch_firefox(firefox_path, tmp_path_factory.mktemp("firefox"), TIMEOUT_SECONDS) as browser:
        browser.send_command("WebDriver:Navigate", url=f"{server.url}/#text=reset&n=2")
        wait_for_faces(browser, "reset", [0, 1])
        yield browser


def wait_for_faces(firefox, text, seeds):
    script = "return [...document.querySelectorAll('#result .said, #result figcaption')].map(e => e.textContent)"
    firefox.wait_for_value(lambda: firefox.run_script(script), [text, *(f"种子 Seed {seed}" for seed in seeds)])


def test_firefox_takes_a_description_from_an_input_method_and_saves_its_faces(firefox, generated):
    firefox.run_script(
        """const input = document.querySelector("#description textarea");
        input.addEventListener("compositionend", event => (input.dataset.composed = event.data));
        input.focus();
        input.select();"""
    )
    firefox.compose_text(["juan", "juan fa de nv hai"], TEXTS[2])
    script = "return [document.activeElement.dataset.composed, document.activeElement.value]"
    firefox.wait_for_value(lambda: firefox.run_script(script), [TEXTS[2], TEXTS[2]])
    assert "text=reset" in firefox.run_script("return location.hash")
    firefox.press_enter("#description textarea")
    wait_for_faces(firefox, TEXTS[2], [0, 1])

    png = firefox.download_file("#result figure:last-child a")
    assert png.name.startswith("face-seed-1-")
    assert png.read_bytes() == generated[TEXTS[2], 1]
    with zipfile.ZipFile(firefox.download_file("#result .heading a")) as archive:
        assert archive.read(png.name) == generated[TEXTS[2], 1]

    firefox.click_element("#result figure:first-child button")
    firefox.click_element("#redraw")
    wait_for_faces(firefox, TEXTS[2], [0, 2])
    firefox.send_command("WebDriver:Refresh")
    wait_for_faces(firefox, TEXTS[2], [0, 2])
    assert firefox.run_script("return document.querySelector('[aria-pressed=true]').value") == "0"
