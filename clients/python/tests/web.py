"""Real HTTP on loopback."""

import http.client
import socket
import threading
from contextlib import closing, contextmanager

import uvicorn
import werkzeug.serving

from servers import HOST, PATIENCE, wait_until


@contextmanager
def serving(app):
    """Runs an ASGI application under uvicorn, and gives its port."""
    config = uvicorn.Config(app, lifespan="off", log_level="critical", proxy_headers=False)
    server = uvicorn.Server(config)
    with socket.create_server((HOST, 0), backlog=1024) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving_wsgi(app):
    server = werkzeug.serving.make_server(HOST, 0, app, threaded=True)
    server.socket.listen(1024)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server.port
    finally:
        server.shutdown()


def begin(port, path="/", body=None, method=None, headers=None):
    connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
    connection.request(method or ("POST" if body else "GET"), path, body, headers or {})
    return connection


def finish(connection):
    with closing(connection):
        response = connection.getresponse()
        response.body = response.read()
        return response


def get(port, *args, **options):
    return finish(begin(port, *args, **options))
