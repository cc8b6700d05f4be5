"""The live page, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from priorflow.pipeline.monitoring.server import serve
from tests.monitoring.reports import AWKWARD, traffic

THIRTY = (*AWKWARD, *(f"class-{number}" for number in range(26)))
TWELVE = tuple(f"c{number}" for number in range(1, 13))


def figure(tab, title):
    return tab.locator("figure").filter(has=tab.get_by_role("heading", name=title, exact=True))


def renamed(messages, stream):
    return [json.loads(message) | {"stream": stream} for message in messages]


@pytest.mark.parametrize("classes", [AWKWARD[:2], THIRTY])
def test_names_stay_text_and_nothing_comes_from_elsewhere(tab, loop, address, classes):
    engine, messages = traffic(classes=classes, events=3_000, late_labels=0.1, drift="jumps")
    loop.feed(renamed(messages, AWKWARD[2]), engine)
    tab.goto(address)
    expect(figure(tab, "Accuracy").locator(".js-fill")).not_to_have_count(0)
    expect(tab.locator("h1")).to_have_text(f"priorflow: {AWKWARD[2]}")
    assert sorted(tab.locator("#boxes label").all_text_contents()) == sorted(classes)
    assert tab.locator(":is(main, #cards, #classes, h1) :is(script, b)").count() == 0
    if len(classes) == 2:
        assert set(tab.locator(".legend").first.locator(".legendtext").all_text_contents()) == set(classes)
    else:
        ticks = tab.locator("figure").first.locator(".xtick").all_text_contents()
        assert len(ticks) == 30 and {'a"b', "<script>alert(1)<…"} < set(ticks)
    assert all(url.startswith(address) for url in tab.requested)


def test_the_set_of_classes_stays_until_the_reader_changes_it_and_so_does_zoom(tab, loop, address):
    engine, messages = traffic(classes=(*TWELVE, "c13", "c14"), events=6_000, drift="jumps")
    loop.feed(messages[:3_000], engine)
    tab.goto(address)
    titles = tab.locator("figure.small h3")
    expect(titles).to_have_count(12)
    before = titles.all_text_contents()
    assert before == sorted(before, key=lambda name: int(name[1:]))

    plot = figure(tab, before[2]).locator(".plot")
    plot.scroll_into_view_if_needed()
    whole, box = plot.evaluate("plot => plot.layout.xaxis.range"), plot.bounding_box()
    tab.mouse.move(box["x"] + 110, box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 190, box["y"] + 50, steps=4)
    tab.mouse.up()
    tab.wait_for_function("plot => plot.layout.xaxis.autorange === false", arg=plot.element_handle())
    zoomed = plot.evaluate("plot => plot.layout.xaxis.range")
    assert zoomed != whole

    loop.feed(messages[3_000:])
    expect(tab.locator("#subtitle")).to_contain_text("6,000 events")
    mix = engine.reports()[0].prior
    assert set(sorted(mix, key=mix.get)[2:]) != set(before), "the largest classes have not changed"
    assert titles.all_text_contents() == before
    tab.get_by_label(before[0], exact=True).uncheck()
    expect(titles).to_have_text(before[1:])
    assert plot.evaluate("plot => plot.layout.xaxis.range") == zoomed
    tab.get_by_role("button", name="all").click()
    expect(titles).to_have_count(14)


def test_streams_are_in_natural_order_and_can_be_found(tab, loop, address):
    engine, messages = traffic(events=1)
    names = ["gate-1", "gate-2", "gate-10", "gate-20", "yard"]
    loop.feed([renamed(messages, name)[0] for name in sorted(names)], engine)
    tab.goto(f"{address}/?stream=yard")
    expect(tab.locator("#subtitle")).to_contain_text("1 event, ")
    assert tab.locator("option").evaluate_all("all => all.map(option => option.value)") == names
    tab.get_by_label("Find a stream").fill("GATE-2")
    expect(tab.locator("#found")).to_have_text("2 of 5 streams")
    tab.keyboard.press("Enter")
    expect(tab.locator("h1")).to_have_text("priorflow: gate-2")


def test_a_refresh_keeps_selected_text(tab, loop, address):
    engine, messages = traffic(events=1_000)
    loop.feed(messages[:500], engine)
    tab.goto(address)
    detail = tab.locator(".card p").first
    detail.select_text()
    selected = tab.evaluate("String(getSelection())")
    loop.feed(messages[500:])
    expect(tab.locator("#subtitle")).to_contain_text("1,000 events")
    assert selected and tab.evaluate("String(getSelection())") == selected
    tab.evaluate("getSelection().removeAllRanges()")
    expect(detail).not_to_have_text(selected)


def test_with_the_worker_down_it_says_so_and_shows_no_other_streams_figures(tab, loop, monitor):
    engine, messages = traffic(events=200, streams=2)
    loop.feed(messages, engine)
    server = serve(monitor, "127.0.0.1", 0)
    try:
        tab.goto(f"http://127.0.0.1:{server.port}/?stream=gate-1")
        expect(tab.locator(".card")).to_have_count(4)
        expect(tab.locator("#state")).to_have_text("Ready")
    finally:
        server.close()
    expect(tab.locator("#state")).to_have_text("The worker is not answering")
    tab.select_option("select", "gate-2")
    expect(tab.locator("h1")).to_have_text("priorflow: gate-2")
    expect(tab.locator(".card, figure, table")).to_have_count(0)


def test_on_a_phone_charts_are_wide_and_a_swipe_scrolls(phone, loop, address):
    engine, messages = traffic(classes=TWELVE, events=2_000)
    loop.feed(messages, engine)
    phone.goto(address)
    expect(phone.locator("figure.small .nsewdrag")).to_have_count(12)
    assert min(area.bounding_box()["width"] for area in phone.locator(".nsewdrag").all()) > 250
    assert phone.evaluate("document.documentElement.scrollWidth") == 390

    plot = figure(phone, "c3").locator(".plot")
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    scrolled, fingers = phone.evaluate("scrollY"), phone.context.new_cdp_session(phone)
    for kind, y in [("touchStart", 450), *(("touchMove", y) for y in range(430, 200, -20))]:
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function("before => scrollY > before + 100", arg=scrolled)
    assert plot.evaluate("plot => plot.layout.yaxis.autorange")
