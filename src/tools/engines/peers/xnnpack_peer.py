"""LiteRT on XNNPACK, its default and its fastest. Its integers differ from the reference's."""

from ai_edge_litert.interpreter import OpResolverType
from job import Job, Runner
from litert_peer import VERSION, Loaded

__all__ = ["VERSION", "load"]


def load(job: Job) -> Runner:
    return Loaded(job, OpResolverType.AUTO)
