"""The compile cache, on disk.

`KEY.json` names a module and the digests of the files that its model refers to. `DIGEST.ingot` is a
module, named by its own digest, so damage shows. Files arrive by renaming and never change, so
processes need no locks: whatever is missing or wrong is a miss.
"""

import contextlib
import functools
import json
import os
import platform
import re
import secrets
import shutil
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ingot import _native, _program
from ingot._files import Contents, contents_of, write_whole
from ingot._model import ModuleFile
from ingot._native import Error
from ingot._references import external_data

DEFAULT_MEGABYTES = 4096
_ENTRY = re.compile(r"[0-9a-f]{32}\.(json|ingot)")
_UNFINISHED = ".ingot-"
_ABANDONED_SECONDS = 24 * 3600
_CPU_FIELDS = re.compile(
    r"^(vendor_id|cpu family|model|flags|cache size|Features|CPU (implementer|part)|isa)\s*:.*",
    re.MULTILINE,
)


def _folder() -> Path:
    if chosen := os.environ.get("INGOT_CACHE_DIR"):
        return Path(chosen).absolute()
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home).absolute() / "ingot" / "modules"


def _limit() -> int:
    text = os.environ.get("INGOT_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.strip().isdecimal():
        raise Error(f"INGOT_CACHE_MB must be a whole number of megabytes, not '{text}'")
    return int(text) << 20


@functools.cache
def _processor() -> str:
    with contextlib.suppress(OSError):
        text = Path("/proc/cpuinfo").read_text(errors="replace")
        return str(sorted({line[0] for line in _CPU_FIELDS.finditer(text)}))
    return platform.processor()


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.limit = limit
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise Error(f"'{folder}' is not writable")
        # The hash is quick but not cryptographic. Nobody can aim at a collision without its seed.
        seed = folder / "seed"
        if not seed.exists():
            write_whole(seed, secrets.token_bytes(8))
        self._seed = int.from_bytes(seed.read_bytes()[:8])

    def _digest(self, contents: Contents) -> str:
        return _native.digest(contents, self._seed).hex()

    def _key(self, description: object) -> str:
        compiler = _native.version, _stamp(_program.path())[1:], platform.machine(), _processor()
        return self._digest(ascii((description, compiler)).encode())

    def entry_for(self, files: Sequence[Path], settings: object) -> Path:
        """For what is made of files too large to read in each start. It must check itself."""
        stamps = [(os.path.realpath(x), _stamp(x), x.stat().st_ctime_ns) for x in files]
        return self.folder / f"{self._key((stamps, settings))}.ingot"

    def keep(self, entry: Path, size: int, write: Callable[[Path], None]) -> None:
        if size > self.limit:
            raise Error(f"its {size >> 20} MB are more than INGOT_CACHE_MB allows")
        write(entry)
        trim(self.folder, self.limit)

    def _digest_of_file(self, path: Path) -> str | None:
        return self._digest(contents_of(path)) if os.path.isfile(path) else None

    def _find(self, key: str, beside: Path) -> ModuleFile | None:
        record = self.folder / f"{key}.json"
        try:
            checksum, text = record.read_bytes().split(b"\n", 1)
            if self._digest(key.encode() + text).encode() != checksum:
                return None
            name, files = json.loads(text)
            if any(self._digest_of_file(beside / file) != files[file] for file in files):
                return None
            path = self.folder / f"{name}.ingot"
            module = ModuleFile.read(path)
            if self._digest(module.contents) != name:
                return None
            with contextlib.suppress(OSError):
                os.utime(path)
                os.utime(record)
            return module
        except (OSError, ValueError, Error):
            return None

    def _add(self, key: str, files: dict[str, str | None], module: ModuleFile) -> None:
        if len(module.contents) > self.limit:
            return
        name = self._digest(module.contents)
        write_whole(self.folder / f"{name}.ingot", module.contents)
        text = json.dumps([name, files]).encode()
        checksum = self._digest(key.encode() + text).encode()
        write_whole(self.folder / f"{key}.json", checksum + b"\n" + text)
        trim(self.folder, self.limit)

    def fetch(
        self, inputs: Sequence[Path], settings: object, build: Callable[[], ModuleFile]
    ) -> ModuleFile:
        """`inputs` are the model and then its weights. `build` compiles it."""
        model = inputs[0]
        stamps = {path: _stamp(path) for path in inputs}
        contents = contents_of(model)
        digests = [self._digest(contents), *map(self._digest_of_file, inputs[1:])]
        key = self._key((digests, settings))
        if found := self._find(key, model.parent):
            return found

        paths = {location: model.parent / location for location in external_data(contents)}
        stamps |= {path: _stamp(path) for path in paths.values() if os.path.isfile(path)}
        files = {location: self._digest_of_file(path) for location, path in paths.items()}
        module = build()
        try:
            if all(os.path.isfile(path) and _stamp(path) == was for path, was in stamps.items()):
                self._add(key, files, module)
        except (OSError, Error) as error:
            _warn(error)
        return module


def _warn(error: Exception) -> None:
    warnings.warn(f"Ingot cannot use its cache ({error}); set INGOT_CACHE_DIR", stacklevel=2)


def _entries(folder: Path) -> Iterator[tuple[float, int, Path]]:
    """The last use and the size of each. It removes what a killed process has left."""
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            status = path.stat()
            if _ENTRY.fullmatch(path.name):
                yield status.st_mtime, status.st_size, path
            elif (
                path.name.startswith(_UNFINISHED)
                and time.time() - status.st_mtime > _ABANDONED_SECONDS
            ):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def trim(folder: Path, limit: int) -> None:
    """Removes the least recently used entries. Models that use them go on working."""
    total = 0
    for _, size, path in sorted(_entries(folder), reverse=True):
        total += max(size, 1)
        if total > limit:
            path.unlink(missing_ok=True)


def open_cache() -> Cache | None:
    if (limit := _limit()) == 0:
        return None
    try:
        return Cache(_folder(), limit)
    except (OSError, Error) as error:
        _warn(error)
        return None


def clear_cache() -> None:
    """Removes every module from the compile cache."""
    if _folder().is_dir():
        trim(_folder(), 0)
