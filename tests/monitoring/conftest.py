import pytest
from playwright.sync_api import expect, sync_playwright

from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.monitoring.server import serve
from tests.monitoring.reports import Loop
from tests.support import needs

expect.set_options(timeout=60_000)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def monitor(clock):
    return Monitor(clock=clock)


@pytest.fixture
def loop(monitor):
    running = Loop(monitor)
    yield running
    running.stop()


@pytest.fixture
def address(monitor):
    server = serve(monitor, "127.0.0.1", 0)
    yield f"http://127.0.0.1:{server.port}"
    server.close()


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    path = needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def new_tab(browser):
    """Opens tabs that record their requests, and fail the test on any script error, breach of policy or dialog."""
    pages, faults = [], []

    def opened(width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda note: note.type == "error" and "net::" not in note.text and faults.append(note.text))
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def tab(new_tab):
    return new_tab()


@pytest.fixture
def phone(new_tab):
    return new_tab(390, has_touch=True, is_mobile=True)
