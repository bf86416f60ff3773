import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def browser_page(full_result, tmp_path_factory):
    """The loaded page, and its console messages, errors, dialogs and network requests."""
    from playwright.sync_api import sync_playwright

    full_result.report(path := tmp_path_factory.mktemp("report") / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page, errors = browser.new_page(offline=True), []
        page.set_default_timeout(120_000)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("data:", path.as_uri())) or errors.append(request)
            ),
        )
        page.goto(path.as_uri())
        yield page, errors
        browser.close()


def test_figures_render_without_errors_or_requests(browser_page):
    page, errors = browser_page
    assert page.locator(".chart:has(.main-svg)").count() == page.locator("figure").count() == 5
    assert page.locator(".modebar-btn").count() == 5 * 4
    assert errors == []


def test_hover_label_escapes_markup(browser_page, injection_text):
    page, errors = browser_page
    page.evaluate(
        "Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: 0, pointNumber: 0}])"
    )
    text = page.locator(".hovertext").text_content()
    assert injection_text in text and "row " in text
    assert errors == []


def test_figures_use_print_width(browser_page):
    page, errors = browser_page
    width = "document.querySelector('.chart svg').clientWidth"
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = {width})")
    assert page.pdf().startswith(b"%PDF")
    assert page.evaluate("printed") == 1040
    assert errors == []


def test_mobile_viewport_has_no_horizontal_overflow(browser_page):
    page, errors = browser_page
    page.set_viewport_size({"width": 360, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")
    page.locator(".chart svg[width='328']").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert errors == []
