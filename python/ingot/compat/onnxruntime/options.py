"""The options of a session and of a run. Those that could change a result work or are refused."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ingot._cancel import CancelScope
from ingot._custom_ops import load_custom_ops
from ingot._native import Error

# Other entries choose among ways to get the same result, or allow a less exact one.
_REFUSED_ENTRIES = {
    "session.set_denormal_as_zero": "0",
    "session.load_model_format": "ONNX",
    "session.save_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "ep.context_enable": "0",
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"there is no configuration entry '{key}'")
    return entries[key]


@dataclass
class SessionOptions:
    """Ingot makes its own choices of memory, order and optimization, and keeps no log."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    dims: dict[str, int] = field(default_factory=dict)
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    initializers: dict[str, Any] = field(default_factory=dict)
    entries: dict[str, str] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The dimension stays dynamic, which gives the same results."""

    def add_initializer(self, name: str, value: Any) -> None:
        self.initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        self.initializers.update(zip(names, values, strict=True))

    def add_session_config_entry(self, key: str, value: str) -> None:
        if _REFUSED_ENTRIES.get(key, value) != value:
            raise Error(f"Ingot cannot honour {key}={value}")
        self.entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.entries, key)

    def register_custom_ops_library(self, path: str) -> None:
        """It must be written for Ingot's C API."""
        load_custom_ops(path)


class RunOptions:
    """Setting `terminate` ends the runs that were given these options."""

    def __init__(self) -> None:
        self._scope = CancelScope()
        self._entries: dict[str, str] = {}
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    @property
    def terminate(self) -> bool:
        return self._scope.cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._scope.cancel()
        elif self._scope.cancelled:
            self._scope = CancelScope()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
