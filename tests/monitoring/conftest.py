import pytest
from playwright.sync_api import sync_playwright

from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.monitoring.server import serve
from tests.support import needs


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
def tab(browser):
    """A tab that records its requests, and fails the test on any script error, breach of policy or dialog."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.requested = []
    page.on("request", lambda request: page.requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda note: note.type == "error" and "net::" not in note.text and faults.append(note.text))
    yield page
    page.close()
    assert not faults
