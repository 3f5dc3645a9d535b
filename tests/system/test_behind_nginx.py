"""The real web server behind nginx, configured as the docs say, and tus clients by others."""

import base64
import re
import socket
import ssl
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from itertools import count
from random import Random
from urllib.parse import urlsplit

import pytest
import trustme
from playwright.sync_api import expect
from tusclient.client import TusClient

from tests.servers import Nginx, eventually, free_port
from tests.shared_data import ROOT
from tests.system.browsing import sign_in
from tests.system.installation import PASSWORD, Api, Installation
from tests.web.videos import drawn_video

HOST = "127.0.0.2"  # This machine, but not by a name that ColonoQ treats as its own.
TUS = {"Tus-Resumable": "1.0.0", "Content-Type": "application/offset+octet-stream"}
_seeds = count()


class Proxied:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"https://{HOST}:{self.port}"
        self.behind = Installation(folder, COLONOQ_URL=self.url, COLONOQ_PROXIES="1")
        authority, self.authority = trustme.CA(), str(folder / "authority.pem")
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
        docs = (ROOT / "docs" / "administrators" / "installation.md").read_text()
        block = re.search(r"^    server \{.*?^    \}", docs, re.S | re.M)[0]
        block = re.sub(r"/etc/ssl/\S+;", f"{folder / 'own.pem'};", block)
        block = block.replace("443", f"{HOST}:{self.port}", 1).replace("your.host", HOST)
        block = block.replace("http://127.0.0.1:8000", self.behind.url)
        self.nginx = Nginx(block, (HOST, self.port))

    def connect(self, directly=False):
        if directly:
            return HTTPConnection("127.0.0.1", self.behind.port)
        trusting = ssl.create_default_context(cafile=self.authority)
        return HTTPSConnection(HOST, self.port, context=trusting)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    proxied = Proxied(tmp_path_factory.mktemp("proxied"))
    with proxied.behind.serving(), proxied.nginx:
        yield proxied
    assert "500 for" not in proxied.behind.log


@pytest.fixture(scope="module")
def api(proxied):
    added = proxied.behind.run("adduser", "admin", "--role", "admin", "--site", "North")
    api = Api(proxied.url, proxied.behind.run("token", "admin").stdout.strip())
    api.verify, api.trust_env = proxied.authority, False
    link = re.search(r"https://\S+", added.stdout)[0]
    with Api(proxied.url, "") as visitor:
        visitor.verify, visitor.trust_env = proxied.authority, False
        form = visitor.get(link)
        fields = {"new_password1": PASSWORD, "new_password2": PASSWORD}
        fields["csrfmiddlewaretoken"] = visitor.cookies["csrftoken"]
        done = visitor.post(form.url, fields, headers={"Origin": proxied.url})
    assert done.url == f"{proxied.url}/sign-in/"
    return api


@pytest.fixture
def content():
    """A video that is new, and longer than the blocks in which it is read."""
    return drawn_video() + Random(next(_seeds)).randbytes(3 << 20)


@pytest.fixture
def page(browser, proxied, api):
    with closing(browser.new_context(ignore_https_errors=True)) as context:
        page = context.new_page()
        page.clock.install()
        sign_in(page, proxied, "admin")
        yield page


def is_stored(proxied, content):
    return content in [path.read_bytes() for path in proxied.behind.data.glob("videos/*/original")]


def start(api, content, metadata="site Tm9ydGg="):
    wanted = {"Upload-Length": str(len(content)), "Upload-Metadata": metadata}
    return api.post("uploads/", headers=TUS | wanted).headers["Location"]


def offset_of(api, url):
    return int(api.head(url, headers=TUS).headers["Upload-Offset"])


def patch(api, url, offset, body):
    return api.patch(url, body, headers=TUS | {"Upload-Offset": str(offset)})


def falling_silent(connection, api, url, content, *, after, chunked=False):
    framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": len(content)}
    chunk_size = b"%x\r\n" % len(content) if chunked else b""
    headers = {**api.headers, **TUS, "Upload-Offset": 0, **framing}
    connection.request("PATCH", url, chunk_size + content[:after], headers)
    eventually(lambda: offset_of(api, url) == after, "every byte that was sent", patience_s=30)
    return closing(connection)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("directly", [False, True])
def test_a_new_request_takes_over_from_a_silent_one(proxied, api, content, directly, chunked):
    url, kept = start(api, content), (1 << 20) + 777
    old = proxied.connect(directly)
    with falling_silent(old, api, url, content, after=kept, chunked=chunked):
        assert patch(api, url, kept, content[kept : kept + 5]).status_code == 204
        old.send(b"what the old connection still had on its way")
        assert old.getresponse().status == 409
    assert patch(api, url, offset_of(api, url), content[kept + 5 :]).status_code == 204
    assert is_stored(proxied, content)


def test_an_upload_whose_connection_is_silent_can_be_discarded(proxied, api, content):
    url = start(api, content)
    with falling_silent(proxied.connect(), api, url, content, after=100):
        assert api.delete(url, headers=TUS).status_code == 204
    assert api.head(url, headers=TUS).status_code == 404


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_that_breaks_off_is_kept_as_far_as_it_came(proxied, api, content, chunked):
    url, old = start(api, content), proxied.connect(directly=True)
    with falling_silent(old, api, url, content, after=100, chunked=chunked):
        old.send(content[100:200])
        old.sock.shutdown(socket.SHUT_WR)
        assert old.getresponse().status == 400
    assert offset_of(api, url) == 200


def test_a_patch_may_be_chunked(proxied, api, content):
    def in_chunks(data, size):
        return (data[first : first + size] for first in range(0, len(data), size))

    url = start(api, content)
    assert patch(api, url, 0, in_chunks(content[:900], 7)).headers["Upload-Offset"] == "900"
    assert patch(api, url, 900, in_chunks(content[900:] + b"x", 50_000)).status_code == 413
    offset = offset_of(api, url)
    done = patch(api, url, offset, in_chunks(content[offset:], 50_000))
    assert (done.status_code, done.headers["Upload-Offset"]) == (204, str(len(content)))
    assert is_stored(proxied, content)


def test_a_refusal_reaches_a_client_that_is_still_sending(api):
    assert patch(api, start(api, bytes(33 << 20)), 1, bytes(32 << 20)).status_code == 409


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("fault", "status"), [({}, 409), ({"Authorization": "Bearer x"}, 401)])
def test_a_refusal_waits_for_a_client_that_reads_only_after_sending(
    proxied, api, fault, status, chunked
):
    url, body = start(api, bytes(33 << 20)), bytes(32 << 20)
    headers = {**api.headers, **TUS, "Upload-Offset": 1, **fault}
    with closing(proxied.connect(directly=True)) as connection:
        connection.request("PATCH", url, iter([body]) if chunked else body, headers)
        assert connection.getresponse().status == status


def test_a_refused_client_that_never_stops_sending_is_cut_off(proxied, api):
    def for_ever():
        while True:
            yield bytes(1000)
            time.sleep(0.05)

    url, headers = start(api, b"video"), {**api.headers, **TUS, "Upload-Offset": 1}
    with closing(proxied.connect(directly=True)) as connection, pytest.raises(ConnectionError):
        connection.request("PATCH", url, for_ever(), headers)


def test_the_longest_metadata_come_back(api):
    metadata = f"site Tm9ydGg=,filename {base64.b64encode(b'a' * 6000).decode()}"
    url = start(api, b"video", metadata)
    assert api.head(url, headers=TUS).headers["Upload-Metadata"] == metadata


def test_other_chunked_bodies_are_read_or_refused_but_never_ignored(proxied, api):
    # Not through nginx, which states the length of a body that reaches it all at once.
    address = f"{proxied.behind.url}/api/v1/{api.add_procedure('chunked')}"
    as_json = {"Content-Type": "application/json"}
    assert api.patch(address, iter([b'{"polyps"', b": 3}"]), headers=as_json).json()["polyps"] == 3
    assert api.patch(address, iter([b" " * (3 << 20)]), headers=as_json).status_code == 400
    as_form = {"Content-Type": "multipart/form-data; boundary=x"}
    for method, url in (("PATCH", address), ("POST", address + "videos/")):
        assert api.request(method, url, data=iter([b"--x--"]), headers=as_form).status_code == 411


def test_tuspy_uploads(proxied, api, content, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", proxied.authority)
    (path := tmp_path / "video.mp4").write_bytes(content)
    client = TusClient(api.base + "uploads/", {"Authorization": api.headers["Authorization"]})
    client.uploader(str(path), chunk_size=1 << 20, metadata={"site": "North"}).upload()
    assert is_stored(proxied, content)


def test_tus_js_client_resumes_without_ever_using_patch(proxied, api, content, page):
    page.goto(f"{proxied.url}/videos/")
    methods = []
    page.on("request", lambda sent: "/uploads/" in sent.url and methods.append(sent.method))
    page.evaluate(
        """([encoded, headers]) => new Promise((onSuccess, onError) => {
          const file = new Blob([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))]);
          const options = { headers, chunkSize: 2 << 20, overridePatchMethod: true, onError };
          const first = new tus.Upload(file, {
            ...options,
            endpoint: "/api/v1/uploads/",
            metadata: { site: "North", filename: "Ä.mp4" },
            onChunkComplete: () => {
              first.abort();
              new tus.Upload(file, { ...options, uploadUrl: first.url, onSuccess }).start();
            },
          });
          first.start();
        }).then(() => null)""",
        [base64.b64encode(content).decode(), {"Authorization": api.headers["Authorization"]}],
    )
    assert methods == ["POST", "POST", "HEAD", "POST"]
    assert is_stored(proxied, content)


def test_the_page_resumes_by_itself_when_its_connection_goes_silent(proxied, api, content, page):
    page.goto(f"{proxied.url}/{api.add_procedure('silent')}")
    swallowed = []
    page.route("**/uploads/*/", lambda route: swallowed.append(route), times=1)
    file = {"name": "a.mp4", "mimeType": "video/mp4", "buffer": content}
    with page.expect_request(lambda sent: sent.method == "PATCH") as first:
        page.locator("input[type=file]").set_input_files(file)
    url = urlsplit(first.value.url).path
    with falling_silent(proxied.connect(), api, url, content, after=5000):
        with page.expect_response(lambda got: got.request.method == "PATCH") as second:
            page.clock.fast_forward(61_000)
        assert (second.value.request.headers["upload-offset"], second.value.status) == ("5000", 204)
    assert is_stored(proxied, content)


def test_forms_and_redirects_keep_to_the_public_address(proxied, page):
    assert page.url == f"{proxied.url}/"
    assert all(cookie["secure"] for cookie in page.context.cookies())
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{proxied.url}/sign-in/")
    page.goto(f"{proxied.url}/procedures")
    expect(page).to_have_url(f"{proxied.url}/sign-in/?next=/procedures/")


@pytest.mark.parametrize("host", ["as documented", HOST, "127.0.0.1:8000"])
def test_links_lead_to_the_public_address_whatever_host_the_proxy_passes(proxied, api, host):
    headers = {} if host == "as documented" else {"Host": host}
    address, _ = (api.add_procedure(f"{host}-{number}") for number in (1, 2))
    for query in ("", "&updated_since=1970-01-01T00:00:00Z"):
        link = api.get(f"procedures/?page_size=1{query}", headers=headers).json()["next"]
        assert link.startswith(api.base)
        assert len(api.get(link).json()["results"]) == 1
    [entry] = api.get(address + "fhir/", headers=headers).json()["entry"]
    assert entry["fullUrl"].startswith((api.base, "urn:"))
    assert api.get("procedures/", headers={"Host": "elsewhere.example"}).status_code == 400
