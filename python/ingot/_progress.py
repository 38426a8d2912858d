"""Shows that long work is going on, if standard error is a terminal."""

import shutil
import sys
import threading
import time

_DELAY_SECONDS, _INTERVAL_SECONDS = 2, 0.25


class Progress:
    """One line, which is rewritten in place and cleared at the end."""

    def __init__(self, work: str) -> None:
        self._work, self._stage = work, ""
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> "Progress":
        if sys.stderr and sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._thread.ident:
            self._thread.join()

    def show(self, stage: str) -> None:
        self._stage = f": {stage}"

    def _tick(self) -> None:
        start = time.monotonic()
        if self._done.wait(_DELAY_SECONDS):
            return
        while not self._done.wait(_INTERVAL_SECONDS):
            line = f"{self._work}{self._stage} ({time.monotonic() - start:.0f} s)"
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\033[K{line[-width:]}", end="", file=sys.stderr, flush=True)
        print("\r\033[K", end="", file=sys.stderr, flush=True)
