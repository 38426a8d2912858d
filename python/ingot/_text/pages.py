"""Which pages of the KV cache are in use, and which texts can share them."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from ingot._text.bundle import PAGE_SIZE

# The identity of the page before, and a page's own tokens.
Key = tuple[int, tuple[int, ...]]


@dataclass(eq=False)
class Page:
    index: int
    # Unlike the index, it is never used again for other contents.
    identity: int
    users: int = 1
    # Set once it is full, and other texts may find it.
    key: Key | None = None


class Pages:
    def __init__(self, kept: int, most: int) -> None:
        """The pool grows to `kept` pages to remember old texts, and to `most` for live ones."""
        self.count = 0
        self.most = most
        self._kept = min(kept, most)
        self._identities = itertools.count(1)
        self._free: list[int] = []
        self._known: dict[Key, Page] = {}
        # Known pages that no text uses, from the one that has been idle longest.
        self._idle: OrderedDict[Page, None] = OrderedDict()

    @property
    def used(self) -> int:
        return self.count - len(self._free) - len(self._idle)

    def find(self, tokens: Sequence[int]) -> list[Page]:
        """Takes the pages that already hold the start of `tokens`."""
        found: list[Page] = []
        while page := self._known.get(self._key(found, len(found), tokens)):
            page.users += 1
            self._idle.pop(page, None)
            found.append(page)
        return found

    def take(self) -> Page | None:
        if not self._free and self._idle and self.count >= self._kept:
            self._forget(self._idle.popitem(last=False)[0])
        if not self._free and self.count < self.most:
            self._free.append(self.count)
            self.count += 1
        return Page(self._free.pop(), next(self._identities)) if self._free else None

    def publish(self, pages: list[Page], number: int, tokens: Sequence[int]) -> None:
        """One of a text's pages has become full. If an equal one is known, it takes its place."""
        key = self._key(pages, number, tokens)
        if earlier := self._known.get(key):
            earlier.users += 1
            self._idle.pop(earlier, None)
            self.release([pages[number]])
            pages[number] = earlier
        else:
            pages[number].key, self._known[key] = key, pages[number]

    def release(self, pages: Sequence[Page]) -> None:
        # The end of a text is forgotten before its start, which more texts share.
        for page in reversed(pages):
            page.users -= 1
            if page.users == 0 and page.key:
                self._idle[page] = None
            elif page.users == 0:
                self._forget(page)

    def _forget(self, page: Page) -> None:
        if page.key:
            del self._known[page.key]
        self._free.append(page.index)

    @staticmethod
    def _key(pages: Sequence[Page], number: int, tokens: Sequence[int]) -> Key:
        own = tuple(tokens[number * PAGE_SIZE : (number + 1) * PAGE_SIZE])
        return pages[number - 1].identity if number else 0, own
