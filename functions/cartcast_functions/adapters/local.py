"""The Cloud Functions handler on a local server."""

import logging
import queue
import socket
import threading
from contextlib import suppress
from typing import Any

from werkzeug import Request, Response
from werkzeug.serving import BaseWSGIServer, make_server

from cartcast_core.errors import InputError
from cartcast_functions.adapters.gcp import make_handler
from cartcast_functions.app import App
from cartcast_functions.logs import Log, log_to_stderr

HOST = "127.0.0.1"


def local_server(app: App, port: int) -> BaseWSGIServer:
    """A server bound to 127.0.0.1 that has yet to `serve_forever`. Port 0 takes a free one."""
    handler = make_handler(app)
    # Its lines would hold addresses.
    logging.getLogger("werkzeug").disabled = True
    wsgi = Request.application(lambda request: Response(*handler(request)))
    # Bound here, because werkzeug answers a busy port by ending the process.
    try:
        listener = socket.create_server((HOST, port), backlog=512)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(
            f"Cannot listen on port {port}: {reason}. Choose another with `port=`, "
            "or `port=0` for any free one."
        ) from None
    with listener:
        return make_server(HOST, port, wsgi, threaded=True, fd=listener.fileno())


def background_log() -> Log:
    """Logs to stderr, and drops lines rather than stall the server when nobody reads them."""
    waiting: queue.Queue[dict[str, Any]] = queue.Queue(1000)

    def write() -> None:
        with suppress(OSError):
            while True:
                log_to_stderr(waiting.get())

    def log(fields: dict[str, Any]) -> None:
        with suppress(queue.Full):
            waiting.put_nowait(fields)

    threading.Thread(target=write, daemon=True).start()
    return log
