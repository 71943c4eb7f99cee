"""What networks and stores really do, played by a server on loopback."""

import contextlib
import json
import re
import socket
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from sysmill.errors import BadInput, UsageError
from sysmill.io import buckets, contents, objects, uploads
from sysmill.io.inputs import File
from sysmill.io.listing import Listing
from sysmill.io.storage import open_storage

ABOUT = {"ETag": '"tag"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
LISTED = (
    b"<ListBucketResult><Contents><Key>in/a.log</Key><Size>7</Size><ETag>tag</ETag>"
    b"<LastModified>2027-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"
)


class Request(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        with contextlib.suppress(ConnectionError):
            self.server.answer(self)

    do_GET = do_HEAD = do_PUT = do_POST = handle_any

    def start(self, status, headers):
        self.send_response(status)
        for name, value in (ABOUT | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body=b"", headers=None):
        self.start(status, {"Content-Length": len(body)} | (headers or {}))
        if self.command != "HEAD":
            self.wfile.write(body)

    def start_range(self, content):
        """Send the headers for what is asked of `content`, and return that."""
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            self.start(200, {"Content-Length": len(content)})
            return content
        first, last = int(asked[1]), int(asked[2] or len(content) - 1)
        span = f"bytes {first}-{last}/{len(content)}"
        self.start(206, {"Content-Length": last + 1 - first, "Content-Range": span})
        return content[first : last + 1]

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Stands for both S3 and GCS. A test sets its `answer(request)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("GOOGLE_BASE_URL", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def remote_file(url, size):
    return File(url, url, size, "tag", url, "", in_folder=False)


@pytest.mark.parametrize("scheme", ["s3", "gs"])
@pytest.mark.parametrize("mishap", ["reply lost", "request lost", "conflict", "beaten"])
def test_a_create_gives_the_true_outcome(server, scheme, mishap):
    stored = []

    def answer(request):
        if request.command == "GET":
            request.reply(200, stored[0]) if stored else request.reply(404)
        elif len(server.requests) > 1:
            request.reply(412 if stored else 200)
            stored.append(request.body)
        else:
            stored.extend({"reply lost": [b"ours"], "beaten": [b"theirs"]}.get(mishap, []))
            request.reply(409) if mishap == "conflict" else request.reset()

    server.answer = answer
    assert open_storage(f"{scheme}://bucket").create("1", b"ours") == (mishap != "beaten")


@pytest.mark.parametrize("status", [200, 501])
def test_a_store_without_conditional_writes_is_refused(server, status, monkeypatch):
    monkeypatch.setattr(buckets, "RETRY_S", 0)
    server.answer = lambda request: request.reply(status)
    with pytest.raises(UsageError, match="conditional writes"):
        open_storage("s3://bucket").require_create("there")


def test_a_download_outlasts_every_time_limit_and_broken_connections(server, monkeypatch):
    for limit, seconds in (("SILENCE_S", 2), ("UPLOAD_S", 1), ("RETRY_S", 0)):
        monkeypatch.setattr(buckets, limit, seconds)
    monkeypatch.setattr(objects, "CHUNK_BYTES", 1)
    content = bytes(range(30))

    def answer(request):
        for byte in request.start_range(content)[:25]:
            request.wfile.write(bytes([byte]))
            time.sleep(0.1)

    server.answer = answer
    assert open_storage("s3://bucket").read("x") == content
    assert [request.headers["Range"] for request in server.requests] == [None, "bytes=25-"]
    assert server.requests[1].headers["If-Match"] == '"tag"'


@pytest.mark.parametrize("transfer", [lambda s: s.read("x"), lambda s: s.put("x", b"content")])
def test_a_stalled_transfer_fails(server, monkeypatch, transfer):
    for limit, seconds in (("SILENCE_S", 1), ("UPLOAD_S", 1), ("RETRY_S", 0)):
        monkeypatch.setattr(buckets, limit, seconds)

    def answer(request):
        if request.command == "GET":
            request.start_range(b"never sent")
        request.rfile.read()

    server.answer = answer
    with pytest.raises(OSError, match="s3://bucket/x"):
        transfer(open_storage("s3://bucket"))


def test_a_store_that_does_not_answer_is_named_with_a_remedy(server, monkeypatch):
    monkeypatch.setattr(buckets, "RETRY_S", 0)
    server.answer = lambda request: request.reset()
    with pytest.raises(OSError, match=r"did not answer: check the network.*s3://bucket/x"):
        open_storage("s3://bucket").read("x")


@pytest.mark.parametrize(("mbit", "parts"), [(0.8, 1), (10, 4), (10_000, uploads.PARTS_OF_A_FILE)])
def test_the_parts_in_flight_fit_the_link(mbit, parts, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(uploads, "time", clock)
    window, bytes_per_s = uploads.UploadWindow(), mbit * 1e6 / 8
    for _ in range(4):
        with window.turn(256 << 20) as in_flight:
            assert in_flight * uploads.PART_BYTES / bytes_per_s < buckets.UPLOAD_S
            clock.now += (256 << 20) / bytes_per_s
    assert in_flight == parts


def test_files_wait_for_their_turn_but_small_ones_do_not():
    window, started = uploads.UploadWindow(), threading.Event()

    def second():
        with window.turn(1 << 20):
            started.set()

    with window.turn(1 << 30), window.turn(100):
        threading.Thread(target=second).start()
        assert not started.wait(0.1)
    assert started.wait(60)


def test_the_start_of_an_input_costs_only_those_bytes(server):
    server.answer = lambda request: request.wfile.write(request.start_range(b"0123456789"))
    file = remote_file("s3://bucket/x", 10)
    assert [bytes(contents.read_start(file, size)) for size in (4, 99)] == [b"0123", b"0123456789"]
    assert server.requests[0].headers["Range"] == "bytes=0-3"


def test_each_bucket_is_found_in_its_own_region(server):
    def answer(request):
        region = request.path.split("/")[1]
        if f"/{region}/s3/" in request.headers.get("Authorization", ""):
            request.reply(200, region.encode())
        else:
            request.reply(301 if "eu" in region else 400, headers={"x-amz-bucket-region": region})

    server.answer = answer
    for region in ("eu-west-1", "ap-east-1", "us-east-1", "eu-west-1"):
        assert open_storage(f"s3://{region}").read("x") == region.encode()
    assert [request.command for request in server.requests].count("HEAD") == 2


@pytest.mark.parametrize("section", ["", "services = own\n[services own]\ns3 =\n  "])
def test_a_profile_gives_keys_region_and_endpoint(server, section, tmp_path, monkeypatch):
    (tmp_path / "keys.json").write_text('{"Version":1,"AccessKeyId":"LAB","SecretAccessKey":"x"}')
    (tmp_path / "config").write_text(
        f"[profile lab]\nregion = eu-north-1\ncredential_process = cat {tmp_path}/keys.json\n"
        f"{section}endpoint_url = {server.url}\n"
    )
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "ENDPOINT_URL"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", "http://127.0.0.1:1")  # not S3's
    # Before any request, which would otherwise go to Amazon.
    assert buckets.open_bucket("s3", "bucket")._setting("endpoint") == server.url
    server.answer = lambda request: request.reply(200)
    open_storage("s3://bucket").read("x")
    assert re.search(r"=LAB/\d+/eu-north-1/", server.requests[0].headers["Authorization"])
    monkeypatch.setenv("AWS_PROFILE", "lap")
    with pytest.raises(PermissionError, match=r"AWS profile.*lap"):
        open_storage("s3://bucket").read("x")


@pytest.mark.parametrize("variable", ["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"])
@pytest.mark.parametrize("form", ["external_account", "external_account_authorized_user"])
def test_googles_federated_credentials_give_a_token(server, form, variable, tmp_path, monkeypatch):
    (tmp_path / "subject").write_text("subject")
    fields = {"type": form, "audience": "pool", "token_url": f"{server.url}/token"}
    fields |= {"subject_token_type": "jwt", "credential_source": {"file": f"{tmp_path}/subject"}}
    fields |= {"refresh_token": "refresh", "client_id": "id", "client_secret": "secret"}
    (file := tmp_path / "application_default_credentials.json").write_text(json.dumps(fields))
    monkeypatch.delenv("GOOGLE_BEARER_TOKEN")
    monkeypatch.setenv(variable, str(tmp_path if variable == "CLOUDSDK_CONFIG" else file))
    server.answer = lambda request: request.reply(200, b'{"access_token":"T","expires_in":3600}')
    for _ in range(2):
        open_storage("gs://bucket").read("x")
    token, *reads = server.requests
    assert token.path == "/token"
    assert [read.headers["Authorization"] for read in reads] == ["Bearer T"] * 2


@pytest.mark.parametrize(("scheme", "prefix"), [("s3", "AWS"), ("gs", "GOOGLE")])
def test_a_public_bucket_is_read_unsigned(server, scheme, prefix, monkeypatch):
    monkeypatch.setenv(f"{prefix}_SKIP_SIGNATURE", "true")
    server.answer = lambda request: request.reply(200, b"public")
    assert open_storage(f"{scheme}://bucket").read("x") == b"public"
    assert "Authorization" not in server.requests[0].headers


def test_a_transcoded_object_is_a_bad_input(server):
    def answer(request):
        if "list-type" in request.path:
            request.reply(200, LISTED)
        else:
            request.start(200, {"x-goog-stored-content-encoding": "gzip"})

    server.answer = answer
    [file] = Listing(["gs://bucket/in/a.log"], "/", follow_links=True).files
    with pytest.raises(BadInput, match="Content-Encoding: gzip"):
        contents.read_file(file)


@pytest.mark.parametrize("key", ["in//a.log", "in/a\tb.log"])
def test_a_key_that_cannot_be_listed_is_named(server, key):
    listed = LISTED.replace(b"in/a.log", key.encode())
    server.answer = lambda request: request.reply(
        200 if "list-type" in request.path else 404, listed
    )
    with pytest.raises(UsageError, match=re.escape(repr(key))):
        Listing(["s3://bucket/in"], "/", follow_links=True)


def test_a_plain_http_endpoint_names_the_variable(server, monkeypatch):
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    with pytest.raises(OSError, match="AWS_ALLOW_HTTP"):
        open_storage("s3://bucket").read("x")
