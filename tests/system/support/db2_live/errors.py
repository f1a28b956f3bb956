"""The failures that the server gives, and that a test can have it give."""

from tests.system.support.stand_in.wire import ServerError


class SqlError(ServerError):
    """For db2ReadLog, `message` is the tokens, with | between them."""

    def __init__(self, sqlcode: int, state: str = "     ", message: str = "") -> None:
        super().__init__(sqlcode, state + message)


def lock_timeout() -> SqlError:
    return SqlError(-911, "40001", 'SQL0911N  The current transaction has been rolled back. Reason code "68"')


def undefined(name: str) -> SqlError:
    return SqlError(-204, "42704", f'SQL0204N  "{name}" is an undefined name')


def not_authorized() -> SqlError:
    return SqlError(-551, "42501", "SQL0551N  The authorization ID does not have the required privilege")


def bad_parameter(reason: int) -> SqlError:
    return SqlError(-2650, message=f"piStartLRI|db2ReadLog|{reason}")
