"""What a test can make a call of the stand-in for Oracle's client fail with."""

from tests.system.support.stand_in.wire import HangUpError, ServerError

__all__ = ["HangUpError", "OraError"]


class OraError(ServerError):
    pass
