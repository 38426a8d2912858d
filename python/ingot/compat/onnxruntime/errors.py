"""ONNX Runtime's exceptions. All are `ingot.Error`."""

from ingot._native import Error

Fail = RuntimeException = EPFail = EngineError = NotImplemented = InvalidGraph = InvalidProtobuf = (
    Error
)


class NoSuchFile(Error):
    pass


class InvalidArgument(Error, ValueError):
    pass
