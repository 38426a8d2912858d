"""Reading and writing whole files."""

import mmap
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from ingot._native import Error

PathLike = str | os.PathLike[str]
Contents = bytes | memoryview | mmap.mmap

# A mapping holds a file descriptor, so small files are read.
_LEAST_MAPPED = 1 << 22


def contents_of(path: PathLike) -> Contents:
    """They stay valid when the file is replaced or removed."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size < _LEAST_MAPPED:
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise Error(f"cannot open '{os.fspath(path)}': {error.strerror}") from None


def _write_pieces(path: Path, pieces: Iterable[Contents]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)


def write_whole(path: PathLike, contents: Contents | Iterator[Contents]) -> None:
    """A failure leaves an earlier file as it was. A mapping of that file stays valid."""
    pieces = contents if isinstance(contents, Iterator) else [contents]
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".ingot-{secrets.token_hex(8)}")
    try:
        if target.exists() and not target.is_file():
            _write_pieces(target, pieces)
            return
        try:
            _write_pieces(temporary, pieces)
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{os.fspath(path)}': {error.strerror}") from None
