"""The console on a service that has keys, stands behind a proxy, and stops."""

import socket
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect
from starlette.responses import Response

from benchmarks.stack import free_port, wait_for
from service.app import create_app
from tests.browser import WIDE, Console
from tests.samples import roads
from tests.servers import command, running_redis
from worker.config.settings import Settings

pytest_plugins = ["tests.browser"]

PREFIX = "/tools/lipserve"


@contextmanager
def serving(settings, port):
    """An API with no worker, which answers only under `PREFIX`, as it would behind a proxy."""
    app = create_app(settings)

    async def proxy(scope, receive, send):
        if scope["type"] == "http" and not scope["path"].startswith(PREFIX):
            return await Response(status_code=404)(scope, receive, send)
        return await app(scope | {"path": scope.get("path", "").removeprefix(PREFIX)}, receive, send)

    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(proxy, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield
        finally:
            server.should_exit = True
            thread.join()


class Service:
    """Its Redis and its API can each be stopped and started again."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.root = f"http://127.0.0.1:{self.port}{PREFIX}/"
        self.redis = ExitStack()
        self.api = ExitStack()

    def start_redis(self):
        self.redis_url = self.redis.enter_context(running_redis(self.folder))

    def start_api(self):
        self.api.enter_context(serving(Settings(data_dir=self.folder / "data", redis_url=self.redis_url), self.port))

    def key(self, *flags):
        return command("keys", "create", "--data-dir", self.folder / "data", *flags).stdout.strip()

    def post(self, path, key="", **request):
        return httpx.post(self.root + path, headers={"X-API-Key": key}, trust_env=False, **request).json()


@pytest.fixture
def service(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("own"))
    with service.redis, service.api:
        service.start_redis()
        service.start_api()
        yield service


@pytest.fixture
def console(browser, service):
    """A page of its own, since a shared one could still be calling the service of the test before."""
    with browser.new_page(viewport=WIDE) as page:
        console = Console(page)
        console.root = service.root
        yield console
    assert not console.faults, console.faults


def test_with_a_key_under_a_prefix_and_over_a_stream_that_breaks(service, console):
    page = console.page
    console.refusal = 401
    key = service.key("--team", "roads", "--note", "day shift")
    job = service.post("train", key, json={"graph": roads()})
    urls = []
    page.on("request", lambda request: urls.append(urlsplit(request.url)))
    console.open(f"jobs/{job['id']}")
    console.enter("API key", "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("is not known")
    console.enter("API key", key)
    console.sees("Waiting for a worker")
    expect(page.locator("#caller")).to_have_text("day shift · team roads · read, predict, train")
    broken = {"content_type": "text/event-stream", "body": 'id: 1-1\ndata: {"status": "queued"}\n\nid: 2-1\nda'}
    page.route("**/events", lambda route: route.fulfill(**broken), times=1)
    with page.expect_request(lambda request: request.headers.get("last-event-id") == "1-1"):
        page.reload()
    console.press("Cancel")
    console.sees("Cancelled")
    assert key not in str([urls, page.context.storage_state()])

    console.press("Back to the data")
    console.field("Name").fill("ours")
    console.open("upload")
    console.choose("Connections", "secret.csv", "from,to\na,b\n")
    expect(page.locator(".preview")).to_have_attribute("aria-busy", "false")
    page.get_by_role("button", name="Key", exact=True).click()
    console.press("Forget the key")
    expect(page.locator("#caller")).to_have_text("Not signed in")
    console.sees("Choose your files")
    assert "secret.csv" not in page.inner_text("main") and page.evaluate("sessionStorage.length") == 0
    held = []
    page.route("**/models?*", lambda route: held.append(route), times=1)
    console.open(f"data/{job['request']['dataset']}")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    console.sees("There is no API key")
    # The page's other request is refused only now, and must not open the dialog again.
    with page.expect_response("**/models?*"):
        held[0].continue_()
    console.press("Try again")
    console.enter("API key", service.key("--team", "roads", "--scopes", "read"))
    console.sees("What was understood")
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)


def test_the_overview_outlasts_redis_and_a_restart(service, console):
    page = console.page
    console.expects_outage = True
    service.post("datasets?name=before", json=roads())
    service.redis.close()
    console.open()
    expect(page.get_by_role("alert")).to_contain_text("Redis")
    assert console.rows("Data sets")[0][0] == "before"
    service.api.close()
    expect(page.get_by_role("alert")).to_have_text("The service does not answer. Check that it is running.")
    expect(page.get_by_role("main")).not_to_contain_text("before")  # Each list has its own timer.
    service.start_redis()
    service.start_api()
    service.post("datasets?name=after", json=roads() | {"y": None})
    console.sees("after")
    expect(page.get_by_role("alert")).to_have_count(0)

    console.press("after")
    console.sees("The data has no coordinates")
    page.route("**/train", lambda route: route.abort(), times=1)
    console.press("Start training")
    console.sees("does not answer")
    console.sees("The service answers again")
