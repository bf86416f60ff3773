"""End-to-end tests of the page in Chromium, against a loopback server."""

import re

import pytest

from covey.learn import server
from covey.learn.quiz.selection import generate_question
from covey.web.server import LocalServer
from tests.web.browser import expect, launch_browser, open_page


@pytest.fixture(scope="module")
def site():
    with launch_browser() as browser, LocalServer(server.create_app()) as local_server:
        server.precompile_kmeans_view()
        server.precompile_other_views()
        yield browser, local_server.url


@pytest.fixture
def page(site):
    with open_page(*site) as page:
        wait_until_idle(page)
        yield page
        assert not page.locator("#error:not(:empty)").all_text_contents()


def wait_until_idle(page):
    page.wait_for_selector("main[aria-busy=false]")


def open_view(page, name):
    page.get_by_role("link", name=name).click()
    page.wait_for_selector(f"a[aria-current]:text-is('{name}')")
    wait_until_idle(page)
    return page.locator(".status:visible")


def test_kmeans_steps_forward_and_back(page):
    status = open_view(page, "k-means")
    for button, expected_text in [
        ("Assign", "Assigned"),
        ("Update", "Updated"),
        ("Back", "Assigned"),
    ]:
        page.get_by_role("button", name=button).click()
        expect(status).to_contain_text(expected_text)
    expect(page.locator("#plot .cross")).to_have_count(3)


def test_keyboard_adds_points_and_centers(page):
    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)
            wait_until_idle(page)

    page.focus("#clear")
    press_keys("Enter", "Tab", "Enter", *["Shift+ArrowRight", "Enter"] * 3)
    expect(page.locator("#plot .marker")).to_have_count(4)
    page.focus("#k")
    press_keys("ArrowLeft", "Tab", "Tab", "Enter", "Enter", *["Shift+ArrowLeft"] * 3, "Enter")
    press_keys("Tab", "Tab", "Tab", "Enter", "Enter", "Enter")
    expect(page.locator(".status:visible")).to_contain_text("Finished.")
    # Four points, each 0.6 from its center.
    expect(page.locator("#cost")).to_have_text("1.44")


def test_dragging_dendrogram_cut_changes_cluster_count(page):
    status = open_view(page, "Linkage")
    expect(status).to_contain_text("3 groups")
    box = page.locator("#dendrogram").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 5, steps=4)
    page.mouse.up()
    expect(status).to_contain_text("1 group.")


def test_dbscan_updates_on_slider_input(page):
    page.select_option("#dataset", "rings")
    expect(status := open_view(page, "DBSCAN")).to_contain_text("2 groups")
    page.locator("#min-samples").press("End")
    expect(status).to_contain_text("0 groups")
    expect(page.locator("#roles")).to_contain_text("200 noise points")


def test_mean_shift_playback_ends_at_modes(page):
    status = open_view(page, "Mean shift")
    page.get_by_role("button", name="Play").click()
    expect(status).to_contain_text("3 peaks", timeout=30_000)


def test_comparison_view_shows_verdict(page):
    expect(status := open_view(page, "Side by side")).to_contain_text("distinct")
    page.select_option("#dataset", "none")
    page.uncheck("#scale")
    wait_until_idle(page)
    expect(status).to_contain_text("not natural groups")


def test_quiz_grades_answers_and_rubric(page):
    open_view(page, "Practice")
    page.select_option("#topic", "euclidean")
    wait_until_idle(page)
    question = generate_question(int(page.input_value("#seed")), 0, "euclidean")
    page.get_by_label("Distance").fill(question.parts[0].answer_text)
    page.keyboard.press("Enter")
    expect(page.locator("#score")).to_have_text("Marks: 1 of 1")
    page.select_option("#topic", "written")
    page.get_by_role("button", name="Show the mark points").click()
    page.locator("#solution input").last.check()
    expect(page.locator("#score")).to_contain_text("Marks: 1 of")


def test_enter_moves_to_next_empty_part_and_reload_keeps_work(page):
    page.locator("#plot").click()
    expect(page.locator("#count")).to_have_text("151 points.")
    page.get_by_role("slider", name="Groups, k").fill("5")
    open_view(page, "Practice")
    page.select_option("#topic", "scatter")
    wait_until_idle(page)
    parts = generate_question(int(page.input_value("#seed")), 0, "scatter").parts
    page.locator("#parts input").first.focus()
    for part in parts:
        expect(page.locator("#score")).to_be_empty()
        page.keyboard.type(part.answer_text)
        page.keyboard.press("Enter")
    for _ in range(2):
        expect(page.locator("#score")).to_have_text(f"Marks: {len(parts)} of {len(parts)}")
        expect(page.locator("#parts .correct")).to_have_count(len(parts))
        page.reload()
    open_view(page, "k-means")
    expect(page.locator("#plot .marker")).to_have_count(151)
    expect(page.locator("#plot .cross")).to_have_count(5)
    expect(page.locator("#k").locator("..")).to_contain_text("5")


def test_restart_after_local_minimum_points_to_new_centers(page):
    page.get_by_role("button", name="Place centres").click()
    box = page.locator("#plot").bounding_box()
    for x, y in [(0.2, 0.64), (0.2, 0.76), (0.6, 0.42)]:  # Two centers in one blob.
        wait_until_idle(page)
        page.locator("#plot").click(position={"x": x * box["width"], "y": y * box["height"]})
    wait_until_idle(page)
    while (button := page.locator("#kmeans-view .player [aria-disabled=false].primary")).count():
        button.click()
    expect(status := page.locator(".status:visible")).to_contain_text("stuck")
    page.get_by_role("button", name="Restart").click()
    expect(status).to_contain_text("Re-draw centres")


def test_failed_comparison_clears_verdict_and_tiles(page):
    status = open_view(page, "Side by side")
    page.route("**/api/compare", lambda route: route.fulfill(status=400, json={"error": "Failed."}))
    page.uncheck("#scale")
    expect(status).to_have_text("No comparison. Failed.")
    expect(page.locator("#tiles > *")).to_have_count(0)


def test_every_view_fits_narrow_viewport_and_names_its_sliders(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for name in page.locator("nav a").all_text_contents():
        open_view(page, name)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
        named_sliders = page.get_by_role("slider", name=re.compile(r"\w"))
        assert named_sliders.count() == page.get_by_role("slider").count(), name
