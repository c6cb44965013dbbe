"""LiteRT as it runs by default, on XNNPACK. That is its fastest, but its integers differ from the reference's."""

from ai_edge_litert.interpreter import OpResolverType
from job import Job, Runner
from litert_peer import VERSION, Loaded

__all__ = ["VERSION", "load"]


def load(job: Job) -> Runner:
    return Loaded(job, OpResolverType.AUTO)
