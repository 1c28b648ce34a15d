"""A server on a free loopback port in a thread of the test process, and a client for it."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from onmt_wr.server.app import ServerOptions
from onmt_wr.server.listening import build_http_server, open_listening_socket


class Client:
    def __init__(self, url):
        self.url = url

    def open_connection(self):
        return HTTPConnection(self.url.removeprefix("http://"), timeout=60)

    def fetch_response(self, method, path, body=None, headers=None):
        """Return the response, with its body in `content`. A `body` that is not bytes is JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        with closing(self.open_connection()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.content = response.read()
        return response

    def send_request(self, route, body=None, headers=None):
        """POST `body`, or send a GET if it is None. Return the status and the parsed response.

        A `route` with no leading slash is one of OpenNMT-py's.
        """
        path = route if route.startswith("/") else f"/translator/{route}"
        response = self.fetch_response("GET" if body is None else "POST", path, body, headers)
        return response.status, json.loads(response.content)

    def translate_items(self, items):
        """Return the best response item for each request item."""
        status, response = self.send_request("translate", items)
        assert status == 200, response
        return response[0]

    def translate_texts(self, sources, model_id=0):
        items = [{"id": model_id, "src": source} for source in sources]
        return [result["tgt"] for result in self.translate_items(items)]


@contextmanager
def serve_registry(registry, **options):
    """Serve the models of `registry` with the given `ServerOptions`, and yield a client."""
    server = build_http_server(registry, ServerOptions(**options))
    with open_listening_socket("127.0.0.1", 0) as listener:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()
            for model in registry.list_models():
                model.close()
