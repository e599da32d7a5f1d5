"""The viewer's socket, and the guard that lets in only the browser of the person who started it."""

import secrets
import socket

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tomolens.service.view.routes import Viewer
from tomolens.service.view.worklist import Worklist

_LOOPBACK = "127.0.0.1"
_TOKEN_BYTES = 24
_HEADERS = {
    # No scan is left in the browser's cache, and the token goes into no other page's hands.
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Server:
    """Listens on a free port of loopback from the moment that it is made, and answers while `run` runs.

    Attributes:
        address: With the token that every request needs.
        launch_address: Leads to `address`, once. Other users of a computer can read the arguments with which
            a browser was started, so the token must not be among them.
    """

    def __init__(self, worklist: Worklist) -> None:
        # asyncio sends small answers at once only if the protocol is named.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._socket.bind((_LOOPBACK, 0))
        self._socket.listen()
        port = self._socket.getsockname()[1]
        self._hosts = {f"{_LOOPBACK}:{port}", f"localhost:{port}"}
        self._token, self._ticket = (secrets.token_urlsafe(_TOKEN_BYTES) for _ in range(2))
        self.address = f"http://{_LOOPBACK}:{port}/?token={self._token}"
        self.launch_address = f"http://{_LOOPBACK}:{port}/?ticket={self._ticket}"
        self._viewer = Viewer(worklist, self._token)
        self._app: ASGIApp = self._viewer.app()
        # Nothing is logged, since each request's address holds the token.
        config = uvicorn.Config(
            self._guard, interface="asgi3", lifespan="off", ws="none", log_config=None, access_log=False
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until `stop`, or a signal. A task that is still running is stopped, and leaves nothing behind."""
        try:
            self._server.run([self._socket])
        finally:
            self._viewer.runner.stop()

    def stop(self) -> None:
        self._server.should_exit = True

    async def _guard(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)

        def has(name: str, secret: str) -> bool:
            return secrets.compare_digest(request.query_params.get(name, "").encode(), secret.encode())

        # A web page elsewhere can make its own name lead to loopback, but its requests still bear that name.
        if request.headers.get("host") not in self._hosts:
            answer: ASGIApp = PlainTextResponse("The viewer answers only at its own address.", 403)
        elif has("token", self._token):
            answer = self._app
        elif has("ticket", self._ticket):
            self._ticket = secrets.token_urlsafe(_TOKEN_BYTES)
            answer = RedirectResponse(self.address, 303)
        else:
            answer = PlainTextResponse(
                "Open the whole address that `tomolens view` printed, with its token.", 403
            )
        await answer(scope, receive, send_with_headers)
