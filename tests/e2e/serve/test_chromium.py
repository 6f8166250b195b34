"""The page in headless Chromium."""

import base64
import io
import json
import re
import shutil
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from t2f_core.data.grammar.labels import ATTRIBUTES
from t2f_core.data.traits import get_display_name
from tests.support.serve import TEXTS, TIMEOUT_SECONDS, extract_pngs

DESKTOP = {"width": 1280, "height": 900}


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH; `make browser` installs it")
    return path


@pytest.fixture(scope="module")
def tab(chromium, server):
    errors = []

    def block_request(route):
        errors.append(f"requested {route.request.url}")
        route.abort()

    def record_console_error(line):
        if line.type == "error" and not line.location["url"].endswith("/faces"):  # tests cause failed draws
            errors.append(f"{line.text} {line.location}")

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        context = browser.new_context(viewport=DESKTOP, reduced_motion="reduce")
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), block_request)
        page = context.new_page()
        # A load that the content security policy blocks causes a console error, not a request.
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("websocket", lambda connection: errors.append(f"opened {connection.url}"))
        page.goto(server.url)
        expect(page.locator("#result img")).to_have_count(8)
        yield page, errors
        browser.close()


@pytest.fixture
def page(tab, server):
    """The tab, reset through its URL to one face and no kept seed."""
    page, errors = tab
    page.set_viewport_size(DESKTOP)
    page.goto(f"{server.url}/#text=reset&n=1")
    expect(page).to_have_url(re.compile("text=reset&.*&kept=$"))
    wait_for_result(page, "reset", [0])
    yield page
    recorded_errors = errors.copy()
    errors.clear()
    assert recorded_errors == []


@pytest.fixture
def held_requests(page):
    """Draw requests, which stay pending until `release_last_request` is called."""
    routes = []
    page.route("**/faces", lambda route: routes.append(route))
    yield routes
    page.unroute_all(behavior="ignoreErrors")


def release_last_request(page, routes, expected_count):
    for _ in range(TIMEOUT_SECONDS * 20):
        if len(routes) >= expected_count:
            break
        page.wait_for_timeout(50)
    assert len(routes) == expected_count
    routes[-1].continue_()


def submit_form(page, text, seed=0, n=2):
    page.get_by_label("描述 Description").fill(text)
    page.get_by_label("种子 Seed").fill(str(seed))
    page.get_by_label("number input for 数量 Faces").fill(str(n))
    page.get_by_role("button", name="生成 Draw").click()


def wait_for_result(page, text, seeds):
    """Wait until `page` shows `text` and `seeds`, and return the PNGs of its download links."""
    expect(page.locator("#result .said")).to_have_text(text)
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#result figcaption")).to_have_text([f"种子 Seed {seed}" for seed in seeds])
    return extract_pngs(page.locator("#result").inner_html())


def download_file(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def test_the_page_shows_the_disclaimer_and_the_supported_traits(page):
    expect(page.locator("#header")).to_contain_text(re.compile("合成.*synthetic.*identifies nobody", re.DOTALL))
    listed = set(page.locator("#limits li").all_inner_texts())
    assert listed >= {"女性 female", *(" ".join(get_display_name(label)) for label in ATTRIBUTES)}


def test_downloads_are_the_files_that_generate_writes(page, generated):
    submit_form(page, TEXTS[0], seed=1)
    assert wait_for_result(page, TEXTS[0], [1, 2]) == [generated[TEXTS[0], 1], generated[TEXTS[0], 2]]
    source = page.locator("#result img").last.get_attribute("src")
    preview = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    face = Image.open(io.BytesIO(generated[TEXTS[0], 2]))
    assert preview.tobytes() == face.resize(preview.size, Image.Resampling.LANCZOS).tobytes()
    assert "Synthetic" in preview.text["Comment"]
    assert set(page.locator("#result li").all_inner_texts()) >= {"女性 female", "年长 older", "没有眼镜 no glasses"}

    name, png = download_file(page, page.get_by_role("link", name="下载 Save").last)
    assert re.fullmatch(r"face-seed-2-[0-9a-f]{8}\.png", name)
    assert png == generated[TEXTS[0], 2]
    assert "Synthetic" in Image.open(io.BytesIO(png)).text["Comment"]

    archive = zipfile.ZipFile(io.BytesIO(download_file(page, page.get_by_role("link", name="Download all"))[1]))
    rows = [json.loads(line) for line in archive.read("faces.jsonl").splitlines()]
    metadata = Image.open(io.BytesIO(png)).text
    assert (str(rows[1]["guidance"]), rows[1]["model"]) == (metadata["Guidance"], metadata["Model"])
    assert rows[1]["understood"]["Eyeglasses"] is False
    saved = {(row["text"], row["seed"]): archive.read(row["file"]) for row in rows}
    assert saved == {(TEXTS[0], seed): generated[TEXTS[0], seed] for seed in (1, 2)}


def test_a_kept_face_retains_its_seed_when_the_seed_or_text_changes(page, generated):
    submit_form(page, TEXTS[0])
    wait_for_result(page, TEXTS[0], [0, 1])
    page.get_by_role("button", name="保留 Keep").last.click()
    page.get_by_role("button", name="换一批 New seeds").click()
    assert wait_for_result(page, TEXTS[0], [1, 2]) == [generated[TEXTS[0], 1], generated[TEXTS[0], 2]]
    page.get_by_role("button", name="换一批 New seeds").click()
    wait_for_result(page, TEXTS[0], [1, 3])
    expect(page.get_by_label("种子 Seed")).to_have_value("3")

    page.get_by_label("描述 Description").fill(TEXTS[1])
    page.get_by_label("描述 Description").press("Enter")
    assert wait_for_result(page, TEXTS[1], [1, 3]) == [generated[TEXTS[1], 1], generated[TEXTS[1], 3]]

    page.get_by_role("button", name="保留 Keep", pressed=True).click()
    page.get_by_role("button", name="生成 Draw").click()
    wait_for_result(page, TEXTS[1], [3, 4])


def test_guidance_zero_ignores_the_text(page):
    guidance = page.get_by_label("number input for 引导强度 Guidance")
    guidance.fill("0")
    submit_form(page, TEXTS[2], n=1)
    first = Image.open(io.BytesIO(wait_for_result(page, TEXTS[2], [0])[0]))
    example = page.locator("#examples button").last
    example.click()
    second = Image.open(io.BytesIO(wait_for_result(page, example.inner_text(), [0])[0]))
    expect(page.get_by_label("描述 Description")).to_have_value(example.inner_text())
    assert first.tobytes() == second.tobytes()


def test_markup_and_formulas_are_escaped(page):
    text = '"><img src=x onerror="window.ran=1"><script>window.ran=1</script> **男** $$x^2$$ ${7*7} {{7*7}} =1+1 `\\'
    text += " &n=3#%41"
    submit_form(page, text, n=1)
    assert Image.open(io.BytesIO(wait_for_result(page, text, [0])[0])).text["Description"] == text
    assert page.locator("#result .said *").count() == 0
    assert parse_qs(urlsplit(page.url).fragment)["text"] == [text]
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("text", "note"), [("今天天气不错", "names no trait"), ("𓀀𓀁𓀂𓀃", "cannot read")], ids=["no trait", "unreadable"]
)
def test_unsupported_text_shows_a_notice(page, text, note):
    submit_form(page, text, n=1)
    expect(page.locator("#result [role=status]")).to_contain_text(note)


def test_bad_input_shows_one_line_until_it_is_corrected(page):
    submit_form(page, " ")
    expect(page.get_by_role("alert")).to_have_text("请先写一句描述。 Type a description first.")
    submit_form(page, TEXTS[3], seed=-1)
    expect(page.get_by_role("alert")).to_contain_text("The seed must be a whole number")
    assert parse_qs(urlsplit(page.url).fragment)["text"] == ["reset"]
    submit_form(page, TEXTS[3], n=1)
    wait_for_result(page, TEXTS[3], [0])
    expect(page.locator("#error")).to_be_hidden()


def test_new_seeds_needs_a_face_that_is_not_kept(page):
    page.get_by_role("button", name="保留 Keep").click()
    page.get_by_role("button", name="换一批 New seeds").click()
    expect(page.get_by_role("alert")).to_contain_text("Every face is kept")


def test_the_url_restores_the_fields_and_kept_faces_after_a_reload(page):
    page.get_by_label("number input for 引导强度 Guidance").fill("3.5")
    submit_form(page, TEXTS[0], seed=3)
    wait_for_result(page, TEXTS[0], [3, 4])
    page.get_by_role("button", name="保留 Keep").first.click()
    page.get_by_role("button", name="换一批 New seeds").click()
    expected = wait_for_result(page, TEXTS[0], [3, 5])
    page.reload()
    assert wait_for_result(page, TEXTS[0], [3, 5]) == expected
    expect(page.get_by_label("描述 Description")).to_have_value(TEXTS[0])
    expect(page.get_by_label("种子 Seed")).to_have_value("5")
    expect(page.get_by_label("range slider for 引导强度 Guidance")).to_have_value("3.5")
    expect(page.get_by_role("button", name="保留 Keep", pressed=True)).to_have_attribute("value", "3")


def test_a_draw_is_retried_after_a_lost_connection(page, generated):
    page.get_by_role("button", name="保留 Keep").click()
    page.context.set_offline(True)
    try:
        submit_form(page, TEXTS[1], seed=2)
        expect(page.locator("#progress")).to_contain_text("retrying")
    finally:
        page.context.set_offline(False)
    assert wait_for_result(page, TEXTS[1], [0, 2]) == [generated[TEXTS[1], 0], generated[TEXTS[1], 2]]
    expect(page.locator("#progress")).to_be_hidden()


def test_keep_and_another_description_take_effect_during_a_draw(page, held_requests, generated):
    with page.expect_request("**/faces"):
        submit_form(page, TEXTS[0], seed=3)
    with page.expect_request("**/faces"):
        submit_form(page, TEXTS[1], seed=3)
    page.get_by_role("button", name="保留 Keep").click()
    release_last_request(page, held_requests, expected_count=3)
    assert wait_for_result(page, TEXTS[1], [0, 3]) == [generated[TEXTS[1], 0], generated[TEXTS[1], 3]]
    expect(page.get_by_role("button", name="保留 Keep", pressed=True)).to_have_attribute("value", "0")


@pytest.mark.parametrize("viewport", [{"width": 320, "height": 568}, {"width": 390, "height": 664}], ids=str)
def test_a_phone_shows_results_and_errors_and_has_large_targets(page, viewport):
    page.set_viewport_size(viewport)
    page.get_by_label("number input for 数量 Faces").fill("5")
    page.get_by_role("button", name="换一批 New seeds").click()
    wait_for_result(page, "reset", range(5, 10))
    expect(page.locator("#result figure").first).to_be_in_viewport(ratio=0.99)

    faulty_controls = page.locator(":is(button, a, input, textarea):visible").evaluate_all(
        """controls => controls.filter(control => {
            const box = control.getBoundingClientRect();
            const bounds = (control.closest("figure") ?? document.documentElement).getBoundingClientRect();
            const isClipped = box.left < bounds.left || box.right > bounds.right;
            return Math.min(box.width, box.height) < 44 || isClipped || control.scrollWidth > control.clientWidth + 1;
        }).map(control => control.outerHTML.slice(0, 100))"""
    )
    assert faulty_controls == []
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]

    page.get_by_label("种子 Seed").fill("-1")
    page.get_by_label("种子 Seed").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The seed must be")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)


def test_the_enter_that_ends_a_composition_does_not_draw_in_chromium(page):
    devtools = page.context.new_cdp_session(page)
    page.get_by_label("描述 Description").fill("")
    devtools.send("Input.imeSetComposition", {"text": "nan ren", "selectionStart": 7, "selectionEnd": 7})
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    devtools.send("Input.insertText", {"text": "男人"})
    expect(page.get_by_label("描述 Description")).to_have_value("男人")
    assert parse_qs(urlsplit(page.evaluate("location.href")).fragment)["text"] == ["reset"]
    page.keyboard.press("Enter")
    wait_for_result(page, "男人", [0])
