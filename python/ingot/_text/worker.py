"""Steps a model's engine on a thread of its own, for coroutines that wait for results."""

import asyncio
import functools
import threading
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from ingot._text.engine import Engine
from ingot._text.jobs import Job


class Worker:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._has_work = threading.Event()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._work, name="ingot-engine", daemon=True)
        # The event loop is woken once for each step, and not for each token.
        self._pending: list[tuple[asyncio.Queue[Any], int, Any]] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._is_stopped = True
        self._has_work.set()
        self._thread.join()

    def run(self, jobs: Sequence[Job]) -> AsyncGenerator[tuple[int, Any]]:
        """Starts them. Gives each result with the index of its job."""
        self._loop = asyncio.get_running_loop()
        queue: asyncio.Queue[Any] = asyncio.Queue()
        for index, job in enumerate(jobs):
            job.emit = functools.partial(self._note, queue, index)
            self.engine.add(job)
        self._has_work.set()

        async def results() -> AsyncGenerator[tuple[int, Any]]:
            for _ in jobs:
                while (event := await queue.get())[1] is not None:
                    if isinstance(event[1], Exception):
                        raise event[1]
                    yield event

        return results()

    def _note(self, queue: asyncio.Queue[Any], index: int, event: Any) -> None:
        self._pending.append((queue, index, event))

    def _work(self) -> None:
        while self._has_work.wait() and not self._is_stopped:
            self._has_work.clear()
            while (self.engine.waiting or self.engine.running) and not self._is_stopped:
                try:
                    self.engine.step()
                except Exception as error:
                    for job in self.engine.running:
                        job.fail(error)
                events, self._pending = self._pending, []
                if events and self._loop and not self._loop.is_closed():
                    self._loop.call_soon_threadsafe(_deliver, events)


def _deliver(events: Sequence[tuple[asyncio.Queue[Any], int, Any]]) -> None:
    for queue, index, event in events:
        queue.put_nowait((index, event))
