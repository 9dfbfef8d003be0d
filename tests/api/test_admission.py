"""Who may ask, and the limits on what a caller can hold."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from pehra.api import admission, connection, server
from pehra.errors import PehraError
from pehra.settings.api import Api
from tests.support.events import label, payment
from tests.support.http import request
from tests.support.wait import wait_until

HEAD = b"POST /v1/score HTTP/1.1\r\nhost: localhost\r\n"


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)


def refusal(url, data):
    """The status in the problem that the server sends before it hangs up."""
    with connect(url) as client:
        client.sendall(data)
        return json.loads(client.recv(4096).partition(b"\r\n\r\n")[2])["status"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "pehra.invalid"])
def test_without_a_token_it_refuses_any_address_but_loopback(host):
    with pytest.raises(PehraError, match="PEHRA_API__TOKEN"):
        server.bind(Api(host=host, port=0))


def test_a_token_is_required_once_it_is_set(start):
    url = start({"token": "sesame"}) + "/v1/labels"
    for wrong in ["", "sesame", "Bearer", "Bearer sesam", "Bearer sésame", "Basic sesame"]:
        reply = request(url, label("T1"), authorization=wrong)
        assert (reply.status, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert request(url, label("T1"), authorization="Bearer sesame", host="pehra.invalid").status == 202


def test_without_a_token_a_web_page_cannot_send_labels(start):
    url = start()
    for headers in [
        {"origin": "http://page.invalid"},
        {"origin": "null"},
        {"host": "page.invalid"},
        {"host": "["},
    ]:
        assert request(url + "/v1/labels", label("T1"), **headers).status == 403
    assert request(url + "/v1/labels", label("T1"), origin=url).status == 202


def test_a_slow_or_endless_request_is_cut_off(start, monkeypatch):
    monkeypatch.setattr(connection, "ARRIVAL_S", 0.1)
    url = start()
    assert refusal(url, b"\r\n") == refusal(url, HEAD) == 408
    assert refusal(url, HEAD + b"content-length: 100\r\n\r\n{") == 408
    assert refusal(url, HEAD + b"note: " + b"x" * 40_000) == 431
    assert refusal(url, b"no HTTP\r\n\r\n") == 400


def test_past_the_limit_on_connections_a_new_one_is_refused(start, monkeypatch):
    monkeypatch.setattr(connection, "MAX_CONNECTIONS", 1)
    url = start()
    with connect(url):
        assert refusal(url, b"") == 503


def test_past_the_limit_on_requests_a_new_one_is_refused_until_there_is_room(start, topics, monkeypatch):
    monkeypatch.setattr(admission, "MAX_REQUESTS", 1)
    url = start({"deadline": "60s"}) + "/v1/score"
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(request, url, payment("T1"))
        wait_until(lambda: topics.records("transactions"), "the first payment")
        assert request(url, payment("T2")).status == 503
        topics.send("scores", [{"id": "T1"}], key="T1")
        assert waiting.result().status == 200
    assert request(url, payment("T1")).status == 200
