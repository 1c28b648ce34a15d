"""The host, origin and API key checks, and connection capacity, on a server with no models."""

import base64
from contextlib import ExitStack, closing

import pytest
from servers import serve_registry

from onmt_wr.errors import UserError
from onmt_wr.server.access import build_access_policy
from onmt_wr.server.registry import ModelRegistry

API_KEY = "kunci-é"
ALLOWED_ORIGIN = "https://cat.example"
BROWSER = {"User-Agent": "Mozilla/5.0"}


@pytest.fixture(scope="module")
def default_client():
    with serve_registry(ModelRegistry(), access=build_access_policy("127.0.0.1")) as client:
        yield client


@pytest.fixture(scope="module")
def configured_client():
    """The policy is that of a public server, which nevertheless listens only on loopback."""
    policy = build_access_policy("0.0.0.0", ["MT.example"], [f"{ALLOWED_ORIGIN}:443/"], API_KEY)
    with serve_registry(ModelRegistry(), access=policy) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"Host": "LOCALHOST:5000"}, 200),
        ({"Host": "[::1]:5000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Host": "localhost:5000", "Origin": "http://localhost:5000"}, 200),
        ({"Host": "localhost:5000", "Origin": "http://localhost:8000"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        (BROWSER | {"Referer": "https://other.example/page"}, 403),
        (BROWSER | {"Sec-Fetch-Site": "cross-site"}, 403),
        (BROWSER | {"Sec-Fetch-Site": "same-site"}, 403),
        (BROWSER | {"Sec-Fetch-Site": "none"}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 200),
    ],
    ids=str,
)
def test_default_policy_refuses_other_hosts_and_origins(default_client, headers, expected_status):
    assert default_client.send_request("unload_model/0", None, headers)[0] == expected_status
    assert default_client.send_request("clone_model/0", {}, headers)[0] == expected_status
    assert default_client.send_request("/languages", None, headers)[0] == expected_status


def test_referer_of_weblate_is_accepted_except_for_changing_state(default_client):
    headers = {"User-Agent": "Weblate/2026.10", "Referer": "https://weblate.example/"}
    assert default_client.send_request("/listPairs", None, headers)[0] == 200
    assert default_client.send_request("unload_model/0", None, headers)[0] == 403


def test_browser_without_origin_headers_cannot_change_state_with_get(default_client):
    assert default_client.send_request("unload_model/0", None, BROWSER)[0] == 403
    assert default_client.send_request("unload_model/0", b"", BROWSER)[0] == 200
    assert default_client.send_request("models", None, BROWSER)[0] == 200


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [("mt.example:8443", 200), ("192.0.2.1:5000", 200), ("other.example", 403)],
)
def test_public_server_accepts_addresses_and_listed_names(configured_client, host, expected_status):
    assert configured_client.send_request("health", None, {"Host": host})[0] == expected_status


def test_allowed_origin_gets_cors_headers(configured_client):
    preflight_headers = {
        "Origin": ALLOWED_ORIGIN,
        "Sec-Fetch-Site": "cross-site",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    preflight = configured_client.fetch_response("OPTIONS", "/translate", None, preflight_headers)
    assert preflight.status == 200
    assert preflight.headers["Access-Control-Allow-Origin"] == ALLOWED_ORIGIN

    error = configured_client.fetch_response("POST", "/translate", {}, {"Origin": ALLOWED_ORIGIN})
    assert error.headers["Access-Control-Allow-Origin"] == ALLOWED_ORIGIN

    other_headers = preflight_headers | {"Origin": f"{ALLOWED_ORIGIN}.other.example"}
    refusal = configured_client.fetch_response("OPTIONS", "/translate", None, other_headers)
    assert refusal.status == 403
    assert "Access-Control-Allow-Origin" not in refusal.headers


@pytest.mark.parametrize(
    ("route", "body", "authorization", "expected_status"),
    [
        ("health", None, b"", 200),
        ("/languages", None, b"", 200),
        ("/listPairs", None, b"", 200),
        ("models", None, b"", 401),
        ("translate", [], b"", 401),
        ("unload_model/0", None, b"Bearer kunci", 401),
        ("clone_model/0", {}, b"Basic !", 401),
        ("models", None, f"Bearer {API_KEY}".encode(), 200),
        ("models", None, b"Basic " + base64.b64encode(f"user:{API_KEY}".encode()), 200),
        ("models?key=kunci-%C3%A9", None, b"", 200),
        ("/translate", [], b"", 403),
        ("/suggest", {}, b"", 403),
        ("/translate", {"api_key": ["\ud800"]}, b"", 403),
        ("/translate", {"api_key": API_KEY}, b"", 400),
    ],
)
def test_api_key_is_required(configured_client, route, body, authorization, expected_status):
    status, _ = configured_client.send_request(route, body, {"Authorization": authorization})
    assert status == expected_status


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": ""},
        {"allowed_hosts": ["https://mt.example"]},
        {"allowed_hosts": ["*.example"]},
        {"allowed_origins": ["cat.example"]},
    ],
    ids=str,
)
def test_invalid_access_option_is_rejected(options):
    [name] = options
    with pytest.raises(UserError, match=name):
        build_access_policy("127.0.0.1", **options)


def test_idle_connections_do_not_block_new_ones(default_client):
    with ExitStack() as stack:
        for _ in range(300):  # both ends of each must fit in the usual limit of 1,024 open files
            connection = stack.enter_context(closing(default_client.open_connection()))
            connection.request("GET", "/translator/health")
            assert connection.getresponse().read() == b'{"status": "ok"}\n'
