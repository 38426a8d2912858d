"""`compile` and `verify`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ingot import _arrays, _program
from ingot._cache import open_cache
from ingot._files import PathLike
from ingot._front_ends import exported, write_source
from ingot._model import Model, ModuleFile, Placement
from ingot._parameters import Parameters, parameter_files, parameter_flags
from ingot._references import Origin, with_shards


class Options(TypedDict, total=False):
    """The flags of `ingot compile`."""

    calibration: PathLike
    checked: bool
    cpu: str
    cpu_features: str
    dims: Mapping[str, int]
    dump_to: PathLike
    independent_dims: bool
    override: Sequence[str]
    precision: str
    quantize: str
    schedules: PathLike
    specialize: Mapping[str, int]
    state: Mapping[str, str]
    triple: str
    typical: Mapping[str, int | Sequence[int]]


def _flags(options: Options) -> list[str]:
    flags = []
    for name, value in sorted(options.items()):
        if name not in Options.__annotations__:
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"there is no option '{name}'; the compiler's are: {known}")
        flag = "--dim" if name == "dims" else f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            for key, each in sorted(value.items()):
                is_list = isinstance(each, Sequence) and not isinstance(each, str)
                flags.append(f"{flag}={key}={','.join(map(str, each)) if is_list else each}")
        elif name == "override" and isinstance(value, list | tuple):
            flags += [f"{flag}={each}" for each in value]
        elif name in ("calibration", "dump_to", "schedules") and value:
            flags.append(f"{flag}={Path(str(value)).absolute()}")
        elif value:
            flags.append(flag if value is True else f"{flag}={value}")
    return flags


def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    target: str | Sequence[str] | None = None,
    device: str | None = None,
    threads: int = 0,
    parameters: Parameters = (),
    cache: bool = True,
    **options: Unpack[Options],
) -> Model:
    """Compiles a model, or finds it in the cache.

    `source` is a path, MLIR text, a file's bytes, a `ModelProto`, a PyTorch `ExportedProgram`,
    or a JAX `Lowered` or `Exported`. A PyTorch module is exported with `example_inputs` and
    `dynamic_shapes`. `target` is one or several kinds of device, and the model runs on the first
    unless `device` says otherwise. The weights in `parameters` go into the module.

    The device is opened by the first call, so a model for another machine can be saved.
    """
    if example_inputs is not None or dynamic_shapes is not None:
        source = exported(source, example_inputs, dynamic_shapes)
    targets = target.split(",") if isinstance(target, str) else list(target or ())
    targets = targets or [(device or "cpu").partition(":")[0]]
    placement = Placement(device or targets[0], threads)
    flags = [f"--target={','.join(targets)}", *_flags(options)]
    with tempfile.TemporaryDirectory(prefix="ingot-") as name:
        folder = Path(name)
        written = write_source(source, folder)
        given = parameter_files(parameters)
        weights = written.weights + given

        def build() -> ModuleFile:
            output = folder / "module"
            command = ["compile", written.name, "-o", str(output), *flags]
            _program.run(command + parameter_flags(weights), folder=written.folder)
            return ModuleFile.read(output)

        origin = Origin.of(source, given)
        inputs = [written.path, *with_shards(weights)]
        inputs += [Path(options["schedules"])] if options.get("schedules") else []
        if options.get("calibration"):
            inputs += sorted(filter(Path.is_file, Path(options["calibration"]).rglob("*.np[yz]")))
        is_cacheable = cache and not options.get("dump_to") and all(map(os.path.isfile, inputs))
        if is_cacheable and (opened := open_cache()):
            scopes = [scope for scope, _ in weights]
            return Model(opened.fetch(inputs, (flags, scopes), build), placement, origin)
        return Model(build(), placement, origin)


def verify(
    source: Any,
    inputs: Sequence[Any] | Mapping[str, Any] = (),
    *,
    function: str = "",
    device: str = "cpu",
    threads: int = 0,
    parameters: Parameters = (),
    **options: Unpack[Options],
) -> str:
    """Compares the compiled code with the reference interpreter, and returns the report.

    A difference raises `Error`, which names the first kernel that differs. Without `inputs`, it
    makes some up.
    """
    if hasattr(inputs, "shape"):
        inputs = [inputs]
    listed, named = ((), inputs) if isinstance(inputs, Mapping) else (inputs, {})
    with tempfile.TemporaryDirectory(prefix="ingot-") as name:
        folder = Path(name)
        written = write_source(source, folder)
        placement = Placement(device, threads, written.weights + parameter_files(parameters))
        arrays = {key: _arrays.as_array(value) for key, value in named.items()}
        flags = _program.input_flags(folder, map(_arrays.as_array, listed), arrays)
        flags += [f"--function={function}", *placement.flags(), *_flags(options)]
        return _program.run(["verify", written.name, *flags], folder=written.folder).strip()
