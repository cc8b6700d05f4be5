"""The live page and the report, in Chromium."""

import pytest
from playwright.sync_api import expect

from priorflow.pipeline.monitoring.server import serve
from tests.monitoring.reports import AWKWARD, feed, report
from tests.support import run

THIRTY = (*AWKWARD, *(f"class-{number}" for number in range(26)))
expect.set_options(timeout=60_000)


def check_drawing(tab, classes):
    expect(tab.locator("figure:has(h3:text-is('Trust')) .js-line")).not_to_have_count(0)
    assert tab.locator(".js-fill").count(), "no interval is drawn"
    assert tab.locator("figure.small").count() == (8 if len(classes) > 2 else 0)
    assert tab.locator("main script, main b, #cards script, #cards b").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("classes", [AWKWARD[:2], AWKWARD[2:], THIRTY])
def test_live_page(tab, monitor, address, classes):
    feed(monitor, classes=classes, events=3_000, late_labels=0.1, drift="jumps")
    tab.goto(address)
    check_drawing(tab, classes)
    expect(tab.locator(".card")).to_have_count(4)
    if len(classes) == 2:
        assert tab.locator(".legend").first.locator(".legendtext").all_text_contents() == list(classes)
    else:
        ticks = tab.locator("figure").first.locator(".xtick").all_text_contents()
        assert len(ticks) == 30 and {'a"b', "<script>alert(1)<…"} < set(ticks)
    assert all(url.startswith(address) for url in tab.requested)


def test_live_page_follows_the_worker(tab, monitor):
    server = serve(monitor, "127.0.0.1", 0)
    try:
        tab.goto(f"http://127.0.0.1:{server.port}")
        expect(tab.locator(".card strong")).to_have_text(["None yet"])
        monitor.observe(0, [report(stream="a"), report(stream="<i>b&c", trust=0.1)])
        expect(tab.locator("h1")).to_have_text("priorflow: <i>b&c")
        expect(tab.locator(".card.bad strong")).to_have_text("Yes")
        tab.select_option("select", "a")
        expect(tab.locator("h1")).to_have_text("priorflow: a")
        monitor.observe(0, [report(stream="a", prior={"car": 0.1, "truck": 0.9})])
        expect(tab.locator(".card strong").first).to_have_text("truck: 90%")
        expect(tab.locator("#offline")).to_be_hidden()
    finally:
        server.close()
    expect(tab.locator("#offline")).to_be_visible()


@pytest.mark.parametrize("classes", [AWKWARD[:2], THIRTY])
def test_report(tab, tmp_path, classes):
    path = tmp_path / "report.html"
    run("evaluate", "synthetic", "--events", 2_000, "--classes", ",".join(classes), "--report", path)
    tab.goto(path.as_uri())
    check_drawing(tab, classes)
    expect(tab.locator("tr.highlight td").first).to_have_text("adaptive")
    assert "Dotted: the true prior" in tab.locator("main").text_content()
    assert any(name in tab.locator("figure h3").first.text_content() for name in classes)
    assert tab.requested == [path.as_uri()]
