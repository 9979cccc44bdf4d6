"""Serves Keystone on a free loopback port, which it prints, until standard input closes."""
import os
import sys
import threading
from wsgiref import simple_server

from keystone.conf import CONF
from keystone.server import wsgi

keystone = wsgi.initialize_public_application()


def application(environ, start_response):
    # Tests cannot wait an hour for a token to expire. Requests are served one at a time.
    CONF.set_override("expiration", int(environ.get("HTTP_X_TOKEN_SECONDS", 3600)), "token")
    return keystone(environ, start_response)


simple_server.WSGIServer.request_queue_size = 128
server = simple_server.make_server("127.0.0.1", 0, application)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
os._exit(0)
