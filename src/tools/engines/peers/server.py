"""Answers the tools' requests, which ../engine.h describes, for one peer."""

import importlib
import time
from collections.abc import Callable
from typing import Any

from channel import Channel, Message
from job import Job

CHANNEL_DESCRIPTOR = 3
MOST_TIMED_CALLS = 20000  # Keeps the reply small when a call takes a microsecond.
NOISE = ("Graph execution", "Detected at", "Node:", "Original stack", "Exception from", "Check '")


class Server:
    """An adapter is a module with VERSION and load(job), or with export(job, cache, opset)."""

    def __init__(self, role: str) -> None:
        self.adapter = importlib.import_module(f"{role}_peer")
        self.runner: Any = None
        self.job: Job  # Kept while it runs: an engine may read the feeds in place, and not own them.

    def hello(self, _: Message) -> Message:
        return Message("ok", {"version": self.adapter.VERSION})

    def export(self, request: Message) -> Message:
        path = self.adapter.export(Job.of(request), request.fields["cache"], int(request.fields["opset"]))
        return Message("ok", {"path": str(path)})

    def load(self, request: Message) -> Message:
        self.runner, self.job = None, Job.of(request)
        start = time.monotonic()
        self.runner = self.adapter.load(self.job)
        return Message("ok", {"seconds": time.monotonic() - start})

    def run(self, request: Message) -> Message:
        others = request.fields["outputs"]
        start = time.monotonic()
        results = self.runner.fetch(others) if others else self.runner()
        finish = time.monotonic()
        outputs = dict(zip(others or self.job.outputs, results, strict=True))
        return Message("ok", {"seconds": finish - start, "finish": finish}, outputs)

    def time(self, request: Message) -> Message:
        runner, clock = self.runner, time.perf_counter
        calls: list[float] = []
        deadline = clock() + request.fields["seconds"]
        while not calls or (clock() < deadline and len(calls) < MOST_TIMED_CALLS):
            start = clock()
            runner()
            calls.append(clock() - start)
        return Message("ok", {"seconds": calls})

    def intermediates(self, _: Message) -> Message:
        return Message("ok", {"names": self.runner.intermediates()})

    def freeze(self, _: Message) -> Message:
        return Message("ok", {"graph": self.runner.freeze().SerializeToString()})


def gist(error: Exception) -> str:
    """The peers' messages bury the cause under stacks and source locations."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith((" ", "\t"))]
    lines = [line for line in lines if not line.startswith(NOISE)]
    return f"{type(error).__name__}: {(' '.join(lines) or str(error))[:400]}"


def serve(make_server: Callable[[], Any]) -> None:
    channel = Channel(CHANNEL_DESCRIPTOR)
    server = None
    while True:
        request = channel.receive()
        try:
            server = server or make_server()
            channel.send(getattr(server, request.kind)(request))
        except ImportError as error:
            channel.send(Message("missing", {"message": f"cannot import {error.name or error}"}))
        except Exception as error:
            channel.send(Message("error", {"message": gist(error)}))
