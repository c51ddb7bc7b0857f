"""A name-service for gunicorn. A call takes a random 10 ms of processor time on average."""

import random
import time
from collections.abc import Callable


def app(environ: dict[str, object], start_response: Callable[..., object]) -> list[bytes]:
    if environ["PATH_INFO"] == "/api/name":
        ends = time.thread_time() + random.expovariate(100)
        while time.thread_time() < ends:
            sum(range(200))
    body = b'{"name":"World"}'
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
