"""OpenAI's API for a language model, as an ASGI application."""

import asyncio
import base64
import contextlib
import ipaddress
import json
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

import prometheus_client
import pydantic
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ingot._native import Error
from ingot._text import protocol
from ingot._text.answers import Answer, ChatAnswer
from ingot._text.jobs import Job, Token
from ingot._text.language_model import LanguageModel, TooLong
from ingot._text.metrics import Metrics
from ingot._text.worker import Worker

LARGEST_BODY = 8 << 20
_BODY_SECONDS = 60
_Parsed = TypeVar("_Parsed", bound=pydantic.BaseModel)
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _error(status: int, message: str, code: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = code or _CODES.get(status)
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _refusal(error: Exception) -> Response:
    status, message, code = 500, str(error), None
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, pydantic.ValidationError):
        # Of the alternatives for one field, that which got furthest says the most.
        problem = max(error.errors(), key=lambda each: len(each["loc"]))
        place = ".".join(
            str(part)[:40] for part in problem["loc"] if str(part).replace("_", "").isalnum()
        )
        status, message = (
            400,
            f"{place or 'the request'}: {problem['msg'].removeprefix('Value error, ')}",
        )
    elif isinstance(error, TooLong | ValueError):
        status, code = 400, "context_length_exceeded" if isinstance(error, TooLong) else None
    headers = {429: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status)
    return Response(json.dumps(_error(status, message, code)), status, headers, "application/json")


async def _parsed(request: Request, kind: type[_Parsed]) -> _Parsed:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > LARGEST_BODY:
                    raise HTTPException(413, f"a request may have at most {LARGEST_BODY >> 20} MiB")
    except TimeoutError:
        raise HTTPException(408, f"the request did not arrive in {_BODY_SECONDS} s") from None
    return await run_in_threadpool(kind.model_validate_json, body.removeprefix(b"\xef\xbb\xbf"))


async def _while_connected(request: Request, work: Awaitable[Any]) -> Any:
    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    tasks = [asyncio.ensure_future(work), asyncio.ensure_future(departure())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not tasks[0].done():
            raise ClientDisconnect
        return tasks[0].result()
    finally:
        for task in tasks:
            task.cancel()


@contextlib.contextmanager
def _cancelling(jobs: Sequence[Job]) -> Iterator[None]:
    try:
        yield
    finally:
        for job in jobs:
            job.is_over = True


class _Stream(StreamingResponse):
    """Its jobs end with it, however it ends."""

    def __init__(self, events: AsyncIterator[str], jobs: Sequence[Job]) -> None:
        super().__init__(
            events, headers={"Cache-Control": "no-cache"}, media_type="text/event-stream"
        )
        self._jobs = jobs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with _cancelling(self._jobs), contextlib.suppress(ClientDisconnect, OSError):
            await _while_connected(Request(scope, receive), self.stream_response(send))


class _Server:
    def __init__(self, model: LanguageModel, api_key: str | None, max_queue: int) -> None:
        self.model, self.api_key, self.max_queue = model, api_key, max_queue
        self.worker = Worker(model._engine)
        self.metrics = Metrics(model._engine)
        self.card = {"id": model.name, "object": "model", "created": int(time.time())}
        self.card |= {"owned_by": "ingot", "max_model_len": model.context}

    def route(
        self, path: str, handle: Callable[[Request], Awaitable[Response]], method: str
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                self._admit(request)
                response = await handle(request)
            except ClientDisconnect:
                response = Response(status_code=499)
            except (Error, HTTPException, ValueError) as error:
                response = _refusal(error)
            self.metrics.requests.labels(response.status_code).inc()
            return response

        return Route(path, endpoint, methods=[method])

    def _admit(self, request: Request) -> None:
        if self.api_key:
            scheme, _, key = request.headers.get("authorization", "").partition(" ")
            matches = secrets.compare_digest(key.strip().encode("latin-1"), self.api_key.encode())
            if scheme.lower() != "bearer" or not matches:
                raise HTTPException(401, "the API key is missing or wrong")
            return
        # Any page in a browser on this machine can send requests here.
        places = [f"//{request.headers.get('host', '')}", *request.headers.getlist("origin")]
        hosts = [urlsplit(place).hostname or "" for place in places]
        if not all(map(is_loopback, [*hosts, *(request.client or ())[:1]])):
            raise HTTPException(403, "without an API key, only requests from localhost are served")

    def _start(self, jobs: Sequence[Job]) -> Any:
        engine = self.worker.engine
        live = sum(not job.is_over for job in [*engine.running.copy(), *engine.waiting.copy()])
        if live and live + len(jobs) > engine.max_batch + self.max_queue:
            raise HTTPException(429, f"the server is busy with {live} texts; try again")
        return self.worker.run(jobs)

    async def health(self, request: Request) -> Response:
        is_well = self.worker.is_alive()
        return JSONResponse({"status": "ok" if is_well else "failed"}, 200 if is_well else 503)

    async def measurements(self, request: Request) -> Response:
        text = prometheus_client.generate_latest(self.metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    async def models(self, request: Request) -> Response:
        if "name" not in request.path_params:
            return JSONResponse({"object": "list", "data": [self.card]})
        if request.path_params["name"] != self.model.name:
            raise HTTPException(404, f"the only model is '{self.model.name}'")
        return JSONResponse(self.card)

    async def chat(self, request: Request) -> Response:
        asked = await _parsed(request, protocol.Chat)

        def prepare() -> Answer:
            prompt = self.model.encode_chat([each.for_template() for each in asked.messages])
            choices = range(asked.n or 1)
            jobs = [self.model._generation(prompt, asked.settings(i), True) for i in choices]
            return ChatAnswer(self.model, jobs, len(choices))

        return await self._respond(request, asked, await run_in_threadpool(prepare))

    async def complete(self, request: Request) -> Response:
        asked = await _parsed(request, protocol.Completion)

        def prepare() -> Answer:
            prompts, choices = protocol.each_text(asked.prompt), range(asked.n or 1)
            if len(prompts) * len(choices) > protocol.MOST_CHOICES:
                raise ValueError(f"a request may have at most {protocol.MOST_CHOICES} choices")
            jobs = [self.model._generation(x, asked.settings(i)) for x in prompts for i in choices]
            answer = Answer(self.model, jobs, len(choices))
            if asked.echo:
                texts = [x if isinstance(x, str) else self.model.decode(x) for x in prompts]
                answer.starts = [text for text in texts for _ in choices]
            return answer

        return await self._respond(request, asked, await run_in_threadpool(prepare))

    async def embed(self, request: Request) -> Response:
        asked = await _parsed(request, protocol.Embeddings)
        texts = protocol.each_text(asked.input)
        if len(texts) > protocol.MOST_INPUTS:
            raise ValueError(f"a request may have at most {protocol.MOST_INPUTS} inputs")
        jobs = await run_in_threadpool(lambda: [self.model._embedding(text) for text in texts])
        data = []
        for index, (vector,) in enumerate(await self._collect(request, jobs, self._start(jobs))):
            is_packed = asked.encoding_format == "base64"
            numbers = base64.b64encode(vector).decode() if is_packed else vector.tolist()
            data.append({"object": "embedding", "index": index, "embedding": numbers})
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(len(x.tokens) for x in jobs))
        return JSONResponse(
            {"object": "list", "data": data, "model": self.model.name, "usage": usage}
        )

    async def _collect(
        self, request: Request, jobs: Sequence[Job], results: Any
    ) -> list[list[Any]]:
        async def collect() -> list[list[Any]]:
            each: list[list[Any]] = [[] for _ in jobs]
            async for index, result in results:
                each[index].append(result)
            return each

        with _cancelling(jobs):
            return await _while_connected(request, collect())

    async def _timed(self, results: Any) -> AsyncIterator[tuple[int, Token]]:
        start: float | None = time.monotonic()
        async for result in results:
            if start is not None:
                self.metrics.first_token.observe(time.monotonic() - start)
            start = None
            yield result

    async def _respond(
        self, request: Request, asked: protocol.Generating, answer: Answer
    ) -> Response:
        results = self._timed(self._start(answer.jobs))
        if not asked.stream:
            return JSONResponse(answer.whole(await self._collect(request, answer.jobs, results)))

        async def events() -> AsyncIterator[str]:
            try:
                async for index, token in results:
                    if token.text or token.finish or answer.jobs[index].is_scored:
                        yield f"data: {json.dumps(answer.chunk(index, token))}\n\n"
                if asked.stream_options and asked.stream_options.include_usage:
                    yield f"data: {json.dumps(answer.usage_chunk())}\n\n"
            except Error as error:
                yield f"data: {json.dumps(_error(500, str(error)))}\n\n"
            yield "data: [DONE]\n\n"

        return _Stream(events(), answer.jobs)


def create_app(model: LanguageModel, api_key: str | None, max_queue: int) -> Starlette:
    server = _Server(model, api_key, max_queue)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(server.worker.stop)

    async def refuse(_: Request, error: Exception) -> Response:
        return _refusal(error)

    routes = [
        Route("/health", server.health),
        server.route("/metrics", server.measurements, "GET"),
        server.route("/v1/models", server.models, "GET"),
        server.route("/v1/models/{name:path}", server.models, "GET"),
        server.route("/v1/chat/completions", server.chat, "POST"),
        server.route("/v1/completions", server.complete, "POST"),
        server.route("/v1/embeddings", server.embed, "POST"),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse}, lifespan=lifespan)
