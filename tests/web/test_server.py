from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from covey.errors import InputError
from covey.web.server import LocalServer, create_site


def create_test_site():
    site = create_site("covey.learn")
    site.config["MAX_CONTENT_LENGTH"] = 100
    return site


@pytest.fixture(scope="module")
def server():
    with LocalServer(create_test_site()) as local_server:
        yield local_server


def send_request(server, url, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, urlsplit(url).path, headers=headers)
        return connection.getresponse()


def test_server_binds_loopback_and_reports_port_in_use(server):
    assert server.listener.getsockname() == ("127.0.0.1", server.port)
    with pytest.raises(InputError, match=f"Port {server.port}"):
        LocalServer(create_test_site(), server.port)


def test_token_is_required_and_differs_between_launches(server):
    assert send_request(server, server.url).status == 200
    with LocalServer(create_test_site()) as other:
        for path in ("/", "/main.js", "/api/setup", "/%C3%A9/", server.url[:-2], other.url):
            assert send_request(server, path).status == 403, path
    assert other.listener.fileno() == -1


def test_url_without_final_slash_redirects(server):
    response = send_request(server, server.url[:-1])
    assert response.getheader("Location") == server.url


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "example.invalid"}, 403),
        ({"Host": "localhost.example.invalid"}, 403),
        ({"Origin": "http://example.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8001"}, 403),
    ],
)
def test_host_and_origin_are_checked(server, headers, expected_status):
    assert send_request(server, server.url, **headers).status == expected_status


def test_launch_url_redirects_once(server):
    launch_url = server.create_launch_url()
    assert send_request(server, launch_url).getheader("Location") == urlsplit(server.url).path
    assert send_request(server, launch_url).status == 403


def test_oversized_body_is_rejected_before_it_is_sent(server):
    assert send_request(server, server.url, "POST", Content_Length="101").status == 413


def test_page_may_load_only_from_its_own_origin(server):
    policy = send_request(server, server.url).getheader("Content-Security-Policy")
    assert policy.startswith("default-src 'self';")
