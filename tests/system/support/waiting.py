"""Polling, and work that goes on beside a test."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s in vain until {what}"
        time.sleep(pause)


@contextmanager
def repeating(step: Callable[[], object], pause: float) -> Iterator[None]:
    """Calls `step` again and again on another thread during the block. Its failure fails the block."""
    done = threading.Event()

    def loop() -> None:
        step()
        while not done.wait(pause):
            step()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(loop)
        try:
            yield
        finally:
            done.set()
        future.result()
