"""A model in the files that the compiler reads."""

from dataclasses import dataclass
from pathlib import Path

from ingot._parameters import ParameterFiles


@dataclass(frozen=True)
class Source:
    path: Path
    weights: ParameterFiles = ()
    is_temporary: bool = True

    @property
    def folder(self) -> Path | None:
        """Where the compiler runs, so that no temporary path gets into messages and modules."""
        return self.path.parent if self.is_temporary else None

    @property
    def name(self) -> str:
        return self.path.name if self.is_temporary else str(self.path)
