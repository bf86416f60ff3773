"""End-to-end tests of the app in Chromium, against a loopback server."""

import pytest

from covey.web.server import LocalServer
from tests.web.browser import expect, launch_browser, open_page

MARKUP = "<img src=x onerror=alert(1)>"
FIND_UNLABELED_CONTROLS = """() => [...document.querySelectorAll("input, select, button")]
    .filter((control) => !control.ariaLabel && !control.labels.length)
    .filter((control) => control.tagName !== "BUTTON" || !control.textContent)
    .map((control) => control.outerHTML)"""


@pytest.fixture(scope="module")
def site(client):
    with launch_browser() as browser, LocalServer(client.app) as server:
        yield browser, server.url


@pytest.fixture
def page(site):
    with open_page(*site) as page:
        wait_until_idle(page)
        page.get_by_role("link", name="Start").press("Enter")
        wait_until_idle(page)
        yield page


def wait_until_idle(page):
    page.wait_for_selector("main[aria-busy=false]", timeout=300_000)  # It may have to compile.


def press_key(page, locator, key="Enter"):
    locator.press(key)
    wait_until_idle(page)


def press_button(page, name):
    press_key(page, page.get_by_role("button", name=name, exact=True).last)


def choose_file(page, content, label="Choose a file"):
    file = {"name": "customers.csv", "mimeType": "text/csv", "buffer": content}
    page.get_by_label(label).set_input_files(file)
    wait_until_idle(page)


def assert_usable(page):
    assert not page.evaluate(FIND_UNLABELED_CONTROLS)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "--" not in page.locator("main").inner_text()
    assert not page.locator("img").count()


def test_whole_job_by_keyboard_survives_reload_and_second_tab(page, customers):
    content = customers.replace(b"spend", MARKUP.encode()).replace(b",a\n", f",{MARKUP}\n".encode())
    choose_file(page, content)
    expect(page.get_by_role("rowheader", name=MARKUP)).to_be_visible()
    press_key(page, role := page.get_by_label("Role of batch"), "ArrowDown")
    expect(role).to_be_focused()
    page.get_by_text("Method", exact=True).first.press("Enter")
    page.get_by_label("Method", exact=True).select_option("kmeans")
    page.get_by_label("Number of groups").fill("3")
    press_key(page, page.get_by_label("Fewest rows in a group"), "Tab")
    page.reload()
    expect(role).to_have_value("describe")
    assert_usable(page)
    press_button(page, "Find the groups")

    expect(checkboxes := page.locator(".selector input")).to_have_count(3)
    for index in (1, 2):
        checkboxes.nth(index).press("Space")
    press_button(page, "Merge")
    press_button(page, "Rename")
    page.keyboard.type(MARKUP)
    press_button(page, "Rename")
    expect(page.get_by_label(f"Select {MARKUP}")).to_be_visible()
    page.locator("#details[aria-busy=false] .chart").first.scroll_into_view_if_needed()
    expect(page.locator(".chart svg").first).to_be_visible()
    press_button(page, "See rows")
    expect(page.get_by_role("cell", name="C1000")).to_be_visible()
    assert_usable(page)
    page.keyboard.press("Escape")

    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    wait_until_idle(second_tab)
    press_button(second_tab, "Undo")
    second_tab.close()
    expect(page.get_by_label(f"Select {MARKUP}")).to_have_count(0)
    press_button(page, "Download")
    with page.expect_download() as download:
        press_button(page, "Download the labelled file")
    assert download.value.suggested_filename == "customers-labels.csv"
    assert len(download.value.path().read_text().splitlines()) == 121
    page.keyboard.press("Escape")

    press_button(page, "Assign new rows")
    choose_file(page, content, "New rows")
    expect(page.locator("#moves")).to_contain_text("120 stayed")
    assert_usable(page)


def test_reading_problem_has_its_control_and_oversized_file_is_not_uploaded(page):
    lines = (f"0{1 + row % 9}/0{1 + row % 7}/2024,{row}.5" for row in range(40))
    choose_file(page, "\n".join(["joined,x", *lines]).encode())
    assert_usable(page)
    page.locator("#error").get_by_label("Day comes first").select_option("Yes")
    expect(page.get_by_label("Kind of joined")).to_have_value("date")
    expect(page.locator("#error")).to_have_count(0)

    page.route("**/upload*", lambda route: pytest.fail(route.request.url))
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["x"], "large.csv"));
        Object.defineProperty(File.prototype, "size", { value: 1.5e9 });
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.locator("#toast")).to_contain_text("large.csv is 1.50 GB, and the limit is 1 GB")
