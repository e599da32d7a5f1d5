"""What the viewer's page can ask of its server. No request holds a path: studies and results go by name."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from tomolens.core.columns import Record
from tomolens.core.errors import TomolensError
from tomolens.core.scan import Scan
from tomolens.core.settings import Settings, problems
from tomolens.io.results.review import Review
from tomolens.io.sources import Numbering
from tomolens.report.page import asset, page_parts, script_of, subject_of
from tomolens.report.planes import grid_record, whole_hu
from tomolens.service.view.results import StaleReviewError
from tomolens.service.view.runs import Runner
from tomolens.service.view.study import Study, task_records
from tomolens.service.view.worklist import Worklist
from tomolens.service.worker import reason_for
from tomolens.tasks import task_named

_ASSETS = Path(__file__).parent / "assets"
_MOST_BODY_BYTES = 2**23


class _Order(Settings):
    task: str
    settings: dict[str, float] = {}  # noqa: RUF012 (Pydantic copies it)


class Viewer:
    """Each method answers one route. It runs on a thread, and is given the route's parameters by name."""

    def __init__(self, worklist: Worklist, token: str) -> None:
        self._worklist, self._token = worklist, token
        self.runner = Runner()

    def app(self) -> Starlette:
        study = "/api/{number:int}"
        routes: list[tuple[str, str, Callable[..., Any]]] = [
            ("GET", "/", self.page),
            ("GET", f"{study}/images/{{name}}/{{index:int}}", self.slice),
            ("GET", f"{study}/live/{{task}}/{{index:int}}", self.live_slice),
            ("GET", f"{study}/results", self.results),
            ("GET", f"{study}/results/{{name}}", self.result),
            ("PUT", f"{study}/results/{{name}}/review", self.save_review),
            ("POST", f"{study}/results/{{name}}/export", self.export),
            ("POST", f"{study}/run", self.start_run),
            ("GET", f"{study}/run", self.run_status),
            ("DELETE", f"{study}/run", self.stop_run),
        ]
        return Starlette(
            routes=[Route(path, _endpoint(answer), methods=[verb]) for verb, path, answer in routes]
        )

    def page(self, study: str = "", **_: Any) -> Response:
        worklist = self._worklist
        style = asset("viewer.css") + asset("view.css", _ASSETS)
        if not (study or worklist.is_one_scan):
            return _html(page_parts("Worklist", worklist.body(self._token), style=style))
        number = int(study) if study.isdecimal() else 0 if study else 1
        opened = worklist.study(number)
        subject = subject_of(opened.code, opened.source.label)
        data = {
            "study": number,
            "listed": not worklist.is_one_scan,
            "following": worklist.following(number),
            "caption": subject,
            "grid": grid_record(opened.scan),
            "notes": opened.scan.notes,
            "tasks": task_records(),
            "folder": str(opened.folder),
        }
        help_dialog = asset("help.html").format(numbering=Numbering(opened.scan).meaning)
        body = asset("view.html", _ASSETS).format(help=help_dialog)
        script = script_of(_ASSETS / "view.js")
        return _html(
            page_parts("Viewer", body, subject=subject, style=style, script=script, data=data, served=True)
        )

    def slice(self, number: int, name: str, index: int, **_: Any) -> Response:
        return _slice(self._study(number).image(name), index)

    def live_slice(self, number: int, task: str, index: int, settings: str = "{}", **_: Any) -> Response:
        order = _parse_order(f'{{"task": {json.dumps(task)}, "settings": {settings}}}')
        return _slice(self._study(number).live(task, order.settings), index)

    def results(self, number: int, **_: Any) -> list[Record]:
        return self._study(number).listing()

    def result(self, number: int, name: str, **_: Any) -> Record:
        return self._study(number).result(name).record()

    def save_review(self, number: int, name: str, body: bytes, revision: str = "", **_: Any) -> Record:
        return self._study(number).findings(name).save(Review.parse(body), revision)

    def export(self, number: int, name: str, **_: Any) -> Record:
        self.runner.start("Export", number, self._study(number).plan_export(name))
        return self.runner.status

    def start_run(self, number: int, body: bytes, **_: Any) -> Record:
        order = _parse_order(body)
        title = task_named(order.task).title
        self.runner.start(title, number, self._study(number).plan_run(order.task, order.settings))
        return self.runner.status

    def run_status(self, **_: Any) -> Record:
        return self.runner.status

    def stop_run(self, **_: Any) -> Record:
        self.runner.stop()
        return self.runner.status

    def _study(self, number: int) -> Study:
        return self._worklist.study(number)


def _endpoint(answer: Callable[..., Any]) -> Callable[[Request], Any]:
    async def endpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BODY_BYTES:
                return PlainTextResponse("The request is too large.", 413)
        try:
            result = await run_in_threadpool(
                lambda: answer(**{**request.query_params, **request.path_params, "body": body})
            )
        except Exception as error:
            status = (
                409
                if isinstance(error, StaleReviewError)
                else 400
                if isinstance(error, TomolensError)
                else 500
            )
            return PlainTextResponse(reason_for(error).encode(errors="replace"), status)
        return (
            result
            if isinstance(result, Response)
            else Response(json.dumps(result, allow_nan=False), media_type="application/json")
        )

    return endpoint


def _parse_order(text: bytes | str) -> _Order:
    try:
        return _Order.model_validate_json(text)
    except ValidationError as error:
        raise TomolensError(f"Bad settings. {problems(error)}.") from error


def _html(parts: Iterable[str]) -> Response:
    return HTMLResponse("".join(parts).encode(errors="replace"))


def _slice(scan: Scan, index: int) -> Response:
    """Whole HU as little-endian 16-bit numbers. On loopback, packing them would cost more than it saves."""
    if index >= len(scan):
        raise TomolensError(f"There is no slice {index}.")
    return Response(
        whole_hu(scan.slice(index)).astype("<i2").tobytes(), media_type="application/octet-stream"
    )
