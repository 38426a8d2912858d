"""Continuous batching: each step reads some of the waiting prompts and gives each text a token."""

import copy
import math
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ingot._arrays import Array
from ingot._model import Model
from ingot._native import Cancelled, Error
from ingot._text.bundle import PAGE_SIZE, Description
from ingot._text.jobs import Job
from ingot._text.pages import Pages

# The tokens of prompts in one step. Fewer keep texts that are being written from stalling.
_CHUNK, _CHUNK_BESIDE_DECODING = 512, 128
# The cache grows to this for texts that may come again.
_KEPT_BYTES = 256 << 20
# By default the cache may take this share of the machine's memory.
_SHARE_OF_MEMORY = 0.25


@dataclass
class Totals:
    prompt_tokens: int = 0
    reused_tokens: int = 0
    generated_tokens: int = 0
    preemptions: int = 0


class Engine:
    """Any thread may `add` and cancel jobs, and one at a time may `step`."""

    def __init__(
        self, model: Model, description: Description, max_batch: int, cache_tokens: int | None
    ) -> None:
        self.totals = Totals()
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self.context = description.context
        self.pages: Pages | None = None
        self._model, self.max_batch = model, max_batch
        # Attention's last digits depend on where a prompt is cut. If those matter, it is always cut
        # at the same places, and texts share only whole pieces.
        self._cuts_alike = description.rounds_activations
        self._shared_unit = _CHUNK_BESIDE_DECODING if self._cuts_alike else PAGE_SIZE
        # The pages that the model's pools have so far.
        self._pool_size = 0
        self._kind = description.kind
        # Of the last text to end that had a state of its own: the tokens read, and that state.
        self._last: tuple[list[int], Model] | None = None
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * _SHARE_OF_MEMORY
        if self._has_states:
            self._limit_states(memory, cache_tokens)
        if description.kind == "paged":
            size = sum(math.prod(x.shape[1:]) * x.dtype.itemsize for x in model.state().values())
            most = math.ceil(cache_tokens / PAGE_SIZE if cache_tokens else memory / size)
            self.pages = Pages(_KEPT_BYTES // size, most)
            self.context = min(self.context, most * PAGE_SIZE)

    @property
    def _has_states(self) -> bool:
        return self._kind in ("cached", "serial")

    def _limit_states(self, memory: float, cache_tokens: int | None) -> None:
        """So few texts run at once that each can fill its context."""
        state = self._model.state().values()
        # What grows with the text starts empty.
        each = sum(math.prod(filter(None, x.shape)) * x.itemsize for x in state if x.size == 0)
        if each:
            self.context = min(self.context, cache_tokens or int(memory // each))
        size = sum(x.nbytes for x in state) + each * self.context
        most = cache_tokens // self.context if cache_tokens and each else int(memory // size)
        self.max_batch = max(min(self.max_batch, most), 1)

    def add(self, job: Job) -> None:
        self.waiting.append(job)

    def step(self) -> None:
        self._retire()
        is_decoding = any(job.unread == 1 for job in self.running)
        budget = _CHUNK_BESIDE_DECODING if is_decoding else _CHUNK
        while budget > 0 and (job := self._next_prompt()):
            most = self._shared_unit if self._cuts_alike else max(budget, PAGE_SIZE)
            count = min(job.unread, most) if self.pages or self._has_states else job.unread
            if self._kind == "serial":
                count = 1
            budget -= PAGE_SIZE if self._kind == "serial" else count
            if self._make_room(job, count):
                self._run([job], count)
        decoding = [job for job in self.running if job.unread == 1 and not job.is_over]
        decoding = [job for job in decoding if job in self.running and self._make_room(job, 1)]
        decoding = [job for job in decoding if job in self.running]
        for batch in [decoding] if self.pages and decoding else [[job] for job in decoding]:
            self._run(batch, 1)
        self._retire()

    def _shared(self, tokens: int) -> int:
        """How many of a text's first `tokens` it can share with others."""
        return tokens - tokens % self._shared_unit

    def _retire(self) -> None:
        for job in [job for job in self.running if job.is_over]:
            self._remove(job)
        for job in [job for job in self.waiting.copy() if job.is_over]:
            self.waiting.remove(job)

    def _remove(self, job: Job) -> None:
        self.running.remove(job)
        if self.pages:
            self.pages.release(job.pages)
        if job.model and not self._cuts_alike:
            self._last = job.tokens[: job.read], job.model
        job.pages, job.model, job.read = [], None, 0

    def _next_prompt(self) -> Job | None:
        """One that has been started, or else the first that waits, if there is room for it."""
        for job in self.running:
            if job.unread > 1 and not job.is_over:
                return job
        while self.waiting and len(self.running) < self.max_batch:
            job = self.waiting[0]
            if self.pages:
                found = self.pages.find(job.tokens[: job.reusable])
                whole = self._shared(len(found) * PAGE_SIZE) // PAGE_SIZE
                self.pages.release(found[whole:])
                del found[whole:]
                needed = math.ceil(len(job.tokens) / PAGE_SIZE) - len(found)
                # The texts that run already may each need one more.
                if self.pages.used + needed + len(self.running) > self.pages.most:
                    self.pages.release(found)
                    return None
                job.pages, job.read = found, len(found) * PAGE_SIZE
            elif self._has_states:
                self._give_state(job)
            self.running.append(self.waiting.popleft())
            if job.reused is None:
                job.reused = job.read
                self.totals.prompt_tokens += len(job.tokens)
                self.totals.reused_tokens += job.read
            if job.unread > 1 and not job.is_over:
                return job
        return None

    def _give_state(self, job: Job) -> None:
        """A state cannot be shortened, so it serves only a text that goes on from it."""
        last, self._last = self._last, None
        if last and len(last[0]) <= job.reusable and job.tokens[: len(last[0])] == last[0]:
            job.read, job.model = len(last[0]), last[1]
        else:
            job.model = copy.copy(self._model)

    def _make_room(self, job: Job, count: int) -> bool:
        """When the cache is full, the latest job gives up its pages and waits to be read again."""
        while self.pages and len(job.pages) * PAGE_SIZE < job.read + count:
            if page := self.pages.take():
                job.pages.append(page)
                continue
            latest = self.running[-1]
            self._remove(latest)
            self.waiting.appendleft(latest)
            self.totals.preemptions += 1
            if latest is job:
                return False
        return True

    def _run(self, jobs: Sequence[Job], count: int) -> None:
        wanted = [job.wanted_rows(count) for job in jobs]
        try:
            results = self._call(jobs, count, wanted)
        except Cancelled:
            raise
        except Error as error:
            for job in jobs:
                job.fail(error)
            return
        first = 0
        for index, (job, rows) in enumerate(zip(jobs, wanted, strict=True)):
            before, length = job.read, len(job.tokens)
            logits = results.get("logits", results["hidden"])[first : (first := first + len(rows))]
            try:
                job.take(logits, results["hidden"][index, -count:])
            except Exception as error:  # One job's fault must not end the others.
                job.fail(error)
            job.read = before + count
            self.totals.generated_tokens += len(job.tokens) - length
            if self.pages:
                for start in range(self._shared(before), self._shared(job.read), PAGE_SIZE):
                    self.pages.publish(job.pages, start // PAGE_SIZE, job.tokens)

    def _call(self, jobs: Sequence[Job], count: int, wanted: list[range]) -> dict[str, Array]:
        """`wanted` are the positions of each job's text whose logits it needs."""
        starts = [job.read if self.pages or job.model else 0 for job in jobs]
        tokens = [job.tokens[at : job.read + count] for job, at in zip(jobs, starts, strict=True)]
        rows = [i * count + row - starts[i] for i, own in enumerate(wanted) for row in own]
        inputs = [
            np.array(tokens, np.int64),
            np.array(rows if self._has_states else rows or [0], np.int64),
        ]
        if self.pages:
            table = np.zeros((len(jobs), max(len(job.pages) for job in jobs)), np.int64)
            for row, job in zip(table, jobs, strict=True):
                row[: len(job.pages)] = [page.index for page in job.pages]
            lengths = np.array(starts, np.int64) + count
            inputs += [table, lengths, np.zeros(self.pages.count - self._pool_size, bool)]
        results = (jobs[0].model or self._model)["main"]._call(tuple(inputs), {})
        self._pool_size = self.pages.count if self.pages else 0
        return {port.name: x for port, x in zip(self._model.results, results, strict=True)}
