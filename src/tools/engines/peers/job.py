"""What an adapter is given, and what it must offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from channel import Arrays, Message


@dataclass
class Job:
    path: Path  # The file that holds the graph.
    checkpoint: str
    signature: str
    tags: list[str]
    keys: dict[str, str]  # What the signatures call a tensor.
    threads: int  # 0 leaves the choice to the engine.
    feeds: Arrays
    outputs: list[str]
    fixed_shapes: bool
    precision: str = "fp32"

    @classmethod
    def of(cls, request: Message) -> "Job":
        fields = request.fields
        keyed = fields.get("keyed_tensors", [])  # An ONNX file has neither these nor tags.
        return cls(
            path=Path(fields["path"]),
            checkpoint=fields["checkpoint"],
            signature=fields["signature"],
            tags=fields.get("tags", []),
            keys=dict(zip(keyed[::2], keyed[1::2], strict=True)),
            threads=int(fields["threads"]),
            feeds=request.tensors,
            outputs=fields["outputs"],
            fixed_shapes=bool(fields["fixed_shapes"]),
            precision=fields["precision"],
        )

    @property
    def is_saved_model(self) -> bool:
        return self.path.stem == "saved_model"


class Runner(Protocol):
    """A loaded model. Calling it gives the job's outputs, in order, by the engine's quickest route."""

    def __call__(self) -> Sequence[Any]: ...


def tensor_name(name: str) -> str:
    return name if name.rpartition(":")[2].isdigit() and ":" in name else f"{name}:0"
