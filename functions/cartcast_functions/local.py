"""The Cloud Functions handler on a local server."""

import logging

from werkzeug import Request, Response
from werkzeug.serving import BaseWSGIServer, make_server

from cartcast_functions.app import App
from cartcast_functions.gcp import make_handler


def local_server(app: App, port: int) -> BaseWSGIServer:
    """A server bound to 127.0.0.1 that has yet to `serve_forever`. Port 0 takes a free one."""
    handler = make_handler(app)
    # Its access log would hold addresses.
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    wsgi = Request.application(lambda request: Response(*handler(request)))
    return make_server("127.0.0.1", port, wsgi, threaded=True)
