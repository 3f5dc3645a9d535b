"""A real web server of several processes, with a browser, curl and a sign-on provider."""

import json
import os
import re
import socket
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from tests.identity_provider import real_provider
from tests.recordings import write_video
from tests.servers import eventually
from tests.shared_data import ROOT
from tests.system.browsing import assert_accessible, sign_in
from tests.system.installation import Installation

LIMIT = 30


@pytest.fixture(scope="module")
def provider():
    with real_provider() as started:
        yield started


@pytest.fixture(scope="module")
def server(tmp_path_factory, provider):
    installation = Installation(
        tmp_path_factory.mktemp("access"),
        COLONOQ_OIDC_ISSUER=provider.url,
        COLONOQ_API_REQUESTS_PER_MINUTE=str(LIMIT),
    )
    client = provider.register(installation.url)
    installation.env |= zip(
        ("COLONOQ_OIDC_CLIENT_ID", "COLONOQ_OIDC_CLIENT_SECRET"), client, strict=True
    )
    with installation.serving():
        installation.api = installation.add_user("admin", "admin")
        yield installation


def test_the_examples_of_the_api_docs(server):
    manual = (ROOT / "docs" / "integrators" / "api.md").read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    assert script.count("curl -") == manual.count("curl -") > 0
    write_video(server.folder / "video.mp4", seconds=2)
    strict = 'set -euo pipefail; curl() { command curl -q -sS --fail-with-body "$@"; echo; }\n'
    ran = subprocess.run(
        ["bash", "-c", strict + script.replace("http://127.0.0.1:8000", server.url)],
        env=server.env | {"PATH": f"{Path(server.program).parent}:{os.environ['PATH']}"},
        cwd=server.folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    lines = [line for line in ran.stdout.splitlines() if line.startswith("{")]
    video, found, figures, batch, *others = map(json.loads, lines)
    chart, everything, _, changed, bundle, codes = others
    assert [each["outcome"] for each in batch["results"]] == ["updated", "created"]
    assert [each["id"] for each in found["results"]] == [video["procedure"]]
    assert figures["results"][0]["ppc"]["value"] == 2
    assert (chart["x"], chart["correlation"]["n"]) == ("polyp_free_q_offline", 0)
    adenomas = [
        {p["reference"]: p["adenomas"] for p in e["results"]} for e in (everything, changed)
    ]
    assert adenomas == [{"0042": None, "0007": 1}, {"0042": 1}]
    assert (bundle["resourceType"], codes["resourceType"]) == ("Bundle", "CodeSystem")


def test_the_processes_share_one_rate_limit(server):
    def ask(_):
        url = server.api.base + "procedures/"
        return requests.get(url, headers=server.api.headers).status_code

    with ThreadPoolExecutor(8) as pool:
        assert Counter(pool.map(ask, range(LIMIT + 10))) == {200: LIMIT, 429: 10}


def test_a_malformed_request_is_logged_without_its_text(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"GET /procedures/?reference=Jane Doe-4711 HTTP/1.1\r\n\r\n")
        assert b"400" in connection.recv(100)
    eventually(lambda: "gunicorn" in server.log, "the log")
    assert [text for text in ("Doe-4711", "0042", "video.mp4") if text in server.log] == []


def expire_sessions_soon(server):
    with closing(sqlite3.connect(server.data / "colonoq.sqlite3")) as database, database:
        database.execute("UPDATE django_session SET expire_date = datetime('now', '+4 seconds')")


def test_the_api_page_takes_what_it_says_to_paste_and_leaves_when_idle(server, page):
    token = server.add_user("reader", "integration").headers["Authorization"].split()[1]
    page.clock.install()
    sign_in(page, server, "admin")
    page.goto(f"{server.url}/api/v1/docs/")
    page.get_by_role("button", name="Authorize").click()
    box = page.locator(".auth-container").filter(has_text="Paste an API token: its 64 characters")
    assert len(token) == 64
    box.get_by_role("textbox").fill(token)
    box.get_by_text("Authorize", exact=True).click()
    page.get_by_role("button", name="Close").first.click()
    page.get_by_text("/api/v1/sites/").click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response("**/api/v1/sites/") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.status == 200
    assert answer.value.request.headers["authorization"] == f"Bearer {token}"

    with page.expect_response("**/session/"):  # The page reports those clicks.
        page.clock.fast_forward("02:00")
    expire_sessions_soon(server)
    page.clock.fast_forward("29:30")
    expect(page.get_by_role("alert")).to_contain_text("about to be signed out")
    expect(page.get_by_text("You were signed out")).to_be_visible()


def test_single_sign_on_from_first_try_to_idle_sign_out(server, provider, page):
    page.expected_statuses.add(403)

    def use_hospital_account():
        """The provider's form is sent unseen, as it takes its styles from the internet."""
        provider.know("7", name="Anna Example", auth_time=int(time.time()))
        link = page.get_by_role("link", name="Use your hospital account")
        there = page.request.get(server.url + link.get_attribute("href"), max_redirects=0)
        back = page.request.post(there.headers["location"], form={"sub": "7"}, max_redirects=0)
        page.goto(back.headers["location"])

    page.goto(server.url)
    assert_accessible(page)
    use_hospital_account()
    expect(page.get_by_role("alert")).to_contain_text("no ColonoQ user yet")

    sign_in(page, server, "admin")
    page.goto(f"{server.url}/admin/users/")
    page.get_by_role("link", name="Add their user").click()
    page.get_by_label("User name").fill("anna")
    page.get_by_label("Role", exact=True).select_option("admin")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Sign out").click()

    page.goto(f"{server.url}/admin/access-log/")
    use_hospital_account()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"anna\s+Signed in"))
    expect(page.get_by_role("row").filter(has_text="adduser").last).to_contain_text("command line")
    assert_accessible(page)

    # Half an hour passes, for the page and for the server, in which the page only polls.
    page.clock.install()
    page.reload()
    expire_sessions_soon(server)
    page.evaluate("""async () => {
        const { refreshLive } = await import("/static/js/server.js");
        await import("/static/js/idle.js");
        await refreshLive();
    }""")
    page.clock.fast_forward("29:30")
    expect(page.get_by_text("You were signed out")).to_be_visible()
    assert page.request.get(f"{server.url}/api/v1/procedures/").status == 401


def test_the_browser_runs_no_inline_script(server, browser):
    with browser.new_page() as page:
        page.goto(f"{server.url}/sign-in/")
        refused = page.evaluate("""() => new Promise((resolve) => {
            addEventListener("securitypolicyviolation", (it) => resolve(it.effectiveDirective));
            window.ran = resolve;
            const script = Object.assign(document.createElement("script"), { text: "ran()" });
            document.body.append(script);
        })""")
    assert refused == "script-src-elem"
