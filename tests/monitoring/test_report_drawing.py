"""How a report is drawn, in Chromium: on a phone, on paper, and when the theme changes."""

import pytest
from playwright.sync_api import expect

from tests.monitoring.reports import AWKWARD
from tests.support import run

CLASSES = (*AWKWARD, *(f"class-{number}" for number in range(10)))
A4_PIXELS = (210 - 2 * 14) / 25.4 * 96  # within the margins
TRUTH_COLOUR = "() => getComputedStyle([...document.querySelectorAll('figure.small .js-line')].at(-1)).stroke"
INK = "() => getComputedStyle(document.body).color"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    run("evaluate", "synthetic", "--events", 2_000, "--classes", ",".join(CLASSES), "--report", path)
    return path.as_uri()


def test_it_stands_alone_and_each_method_has_a_look_of_its_own(tab, address):
    tab.goto(address)
    expect(tab.locator("tr.highlight td").first).to_have_text("adaptive")
    assert tab.locator(".js-fill").count(), "no interval is drawn"
    assert tab.locator("figure.small").count() == 8
    assert tab.locator(":is(main, #cards) :is(script, b)").count() == 0
    assert tab.requested == [address]
    plot = tab.locator("figure", has_text="Gain over").locator(".plot")
    shapes = plot.evaluate("plot => plot.data.map(line => `${line.line.dash} ${line.marker.symbol}`)")
    assert len(set(shapes)) == len(shapes) > 4


def test_on_a_phone_no_number_breaks(phone, address):
    phone.goto(address)
    lines = phone.locator("td:not(:empty)").evaluate_all(
        """cells => cells.map(cell => {
            const text = new Range();
            text.selectNodeContents(cell);
            return text.getClientRects().length;
        })"""
    )
    assert set(lines) == {1}
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_the_truth_stays_visible_when_the_theme_changes(tab, address):
    tab.goto(address)
    light = tab.evaluate(TRUTH_COLOUR)
    assert light == tab.evaluate(INK)
    tab.emulate_media(color_scheme="dark")
    tab.wait_for_function(f"light => ({TRUTH_COLOUR})() !== light", arg=light)
    assert tab.evaluate(TRUTH_COLOUR) == tab.evaluate(INK)


def test_it_prints_dark_on_light_within_a4(new_tab, address):
    tab = new_tab(1600, color_scheme="dark")
    tab.goto(address)
    on_screen = tab.evaluate(TRUTH_COLOUR)
    tab.evaluate(
        f"""() => addEventListener("beforeprint", () => {{
            const left = document.body.getBoundingClientRect().left;
            const drawn = [...document.querySelectorAll(".main-svg, table")];
            const ends = drawn.map(one => one.getBoundingClientRect().right);
            window.printed = {{width: Math.max(...ends) - left, truth: ({TRUTH_COLOUR})(), ink: ({INK})()}};
        }})"""
    )
    tab.pdf(format="A4", prefer_css_page_size=True)
    printed = tab.evaluate("printed")
    assert 0.9 * A4_PIXELS < printed["width"] <= A4_PIXELS
    assert printed["truth"] == printed["ink"] != on_screen
    assert set(tab.locator("figure").evaluate_all("all => all.map(one => getComputedStyle(one).breakInside)")) == {
        "avoid"
    }
    assert tab.evaluate(TRUTH_COLOUR) == on_screen
