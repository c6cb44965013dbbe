"""A manifest's `url` entries, against a server on the loopback address that misbehaves on purpose."""

import collections
import hashlib
import http.server
import io
import os
import pathlib
import subprocess
import tarfile
import threading
import time
import zipfile

import pytest
import yaml

THAW = os.environ.get("THAW", str(pathlib.Path(__file__).parents[2] / "build" / "thaw"))

GRAPH = b"""
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""


def tar_of(*members):
    """Each member is a name with its bytes, or a name, a kind of link and its target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size = len(rest[0])
            archive.addfile(info, io.BytesIO(rest[0]) if len(rest) == 1 else None)
    return buffer.getvalue()


def zip_of(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, GRAPH)
    return buffer.getvalue()


MODEL = tar_of(("net/m.pbtxt", GRAPH))


class Handler(http.server.BaseHTTPRequestHandler):
    """A path has a list of answers, of which the last repeats.

    Each is bytes, a status, a status with its Retry-After, a path to go to, or "cut".
    """

    def do_GET(self):
        answers = self.server.answers[self.path]
        answer = answers[min(self.server.requests[self.path], len(answers) - 1)]
        self.server.requests[self.path] += 1
        self.server.times.append(time.monotonic())
        status, headers, body = 200, {}, b""
        match answer:
            case bytes():
                body = answer
            case "cut":
                body = MODEL
            case str():
                status, headers = 302, {"Location": answer}
            case int():
                status, body = answer, b"" if answer == 204 else b"Not the file"
            case (status, pause):
                headers = {"Retry-After": pause}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if answer == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests, server.times = {}, collections.Counter(), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def check(server, tmp_path):
    def check(path, *flags, stderr=None, **keys):
        entry = {"url": f"http://127.0.0.1:{server.server_port}{path}", "model": "net/m.pbtxt"}
        entry |= {"input_get": "get_ramp", "inputs": {"x:0": [2]}, "outputs": ["y:0"]}
        (tmp_path / "m.yaml").write_text(yaml.safe_dump({"entry": entry | keys}))
        command = [THAW, "check", tmp_path / "m.yaml", "--cache", tmp_path / "cache", *flags]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=os.environ | {"no_proxy": "*"}
        ).stdout

    return check


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("path", "answers", "model"),
    [
        ("/m.tar.gz", [MODEL], "net/m.pbtxt"),
        ("/m.tar.gz", [503, "cut", 202, b"", MODEL], "net/m.pbtxt"),
        ("/m.tar.gz", ["/moved"], "net/m.pbtxt"),
        ("/m.zip", [zip_of("net/m.pbtxt")], "net/m.pbtxt"),
        ("/1?format=compressed", [MODEL], "net/m.pbtxt"),
        ("/m.pbtxt?raw=true", [GRAPH], "m.pbtxt"),
        ("/m.tgz", [tar_of(("m\u00e9.pbtxt", GRAPH))], "m\u00e9.pbtxt"),
        ("/m.zip", [zip_of("r\u00e9seau/\u6a21.pbtxt")], "r\u00e9seau/\u6a21.pbtxt"),
    ],
    ids=["plain", "retried", "redirected", "zip", "nameless", "no-archive", "accented", "accented-zip"],
)
def test_downloads_once(server, check, path, answers, model):
    server.answers = {path: answers, "/moved": [MODEL]}
    assert "1 skipped" in check(path, "--offline", model=model)
    for flags in ([], [], ["--offline"]):
        assert "1 ran, unchecked" in check(path, *flags, model=model)
    assert server.requests[path] == len(answers)


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (404, "404", 1),
        ("cut", "after 5 retries", 6),
        ("/m.tar.gz", "redirects", 11),
        (b"<html>Please log in</html>", "not an archive", 1),
        (zip_of("net/m.pbtxt")[:60], "cannot be unpacked", 1),
    ],
    ids=["absent", "truncated", "loop", "page", "damaged"],
)
def test_a_failure_leaves_nothing_in_the_cache(server, check, tmp_path, answer, message, requests):
    server.answers["/m.tar.gz"] = [answer]
    assert message in check("/m.tar.gz")
    assert server.requests["/m.tar.gz"] == requests
    assert files_in(tmp_path / "cache") == []


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (b"", "an empty file, after 5 retries", 6),
        (202, "status 202", 6),
        (204, "status 204", 1),
        (206, "status 206", 1),
        (302, "status 302", 1),
        ((429, 3600), "asks to wait 3600 s", 1),
    ],
    ids=["empty", "accepted", "no-content", "part", "bare-redirect", "come-back-later"],
)
def test_a_reply_that_is_not_the_file_is_not_cached(server, check, tmp_path, answer, message, requests):
    server.answers["/m.pbtxt"] = [answer]
    assert message in check("/m.pbtxt", model="m.pbtxt")
    assert server.requests["/m.pbtxt"] == requests
    assert files_in(tmp_path / "cache") == []


def test_a_retry_waits_as_long_as_the_server_asks(server, check):
    server.answers["/m.tgz"] = [(429, 1), MODEL]
    assert "1 ran, unchecked" in check("/m.tgz")
    first, second = server.times
    assert second - first >= 1


def test_a_redirect_cannot_lead_to_a_local_file(server, check, tmp_path):
    (tmp_path / "local.tgz").write_bytes(MODEL)
    server.answers["/m.tgz"] = [(tmp_path / "local.tgz").as_uri()]
    assert "not supported or disabled" in check("/m.tgz")


def test_a_libcurl_that_cannot_restrict_protocols_is_not_used(server, check, tmp_path, monkeypatch):
    old_libcurl = """
        #include <curl/curl.h>
        CURLcode (curl_easy_setopt)(CURL* curl, CURLoption option, ...) {
          return option == CURLOPT_PROTOCOLS_STR ? CURLE_UNKNOWN_OPTION : CURLE_OK;
        }"""
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "old.so"]
    subprocess.run(build, input=old_libcurl, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "old.so"))
    assert "libcurl 7.85 or later is needed" in check("/m.tgz")


def test_checksum(server, check):
    server.answers["/m.tar.gz"] = [MODEL]
    right = hashlib.sha256(MODEL).hexdigest()
    assert "1 ran, unchecked" in check("/m.tar.gz", sha256=right.upper())
    assert f"its sha256 is {right}" in check("/m.tar.gz", sha256="a" * 64)


def test_urls_with_one_file_name_do_not_collide(server, check):
    server.answers = {"/a/m.tgz": [MODEL], "/b/m.tgz": [tar_of(("other.pbtxt", GRAPH))]}
    assert "1 ran, unchecked" in check("/a/m.tgz")
    assert "1 ran, unchecked" in check("/b/m.tgz", model="other.pbtxt")


def test_nothing_is_unpacked_outside_its_folder(server, check, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    archives = [
        tar_of(("../../../outside/new", b"x")),
        tar_of((f"{outside}/new", b"x")),
        zip_of("../../../outside/new"),
        tar_of(("link", tarfile.SYMTYPE, str(outside)), ("link/new", b"x")),
        tar_of(("link", tarfile.LNKTYPE, f"{outside}/kept"), ("link", b"changed")),
    ]
    for index, archive in enumerate(archives):
        server.answers[f"/{index}"] = [archive]
        assert "1 failed" in check(f"/{index}")
    assert files_in(outside) == ["kept"]
    assert (outside / "kept").read_text() == "kept"


def test_a_terminal_gets_a_progress_bar(server, check):
    server.answers["/m.tgz"] = [MODEL]
    screen, terminal = os.openpty()
    assert "1 ran, unchecked" in check("/m.tgz", stderr=terminal)
    assert b"[" + b"#" * 30 + b"]" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
