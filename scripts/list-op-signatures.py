"""Prints the types that each of TensorFlow's ops takes and gives. The first lines of the result explain it.

.venv/bin/python scripts/list-op-signatures.py > src/bindings/tensorflow_c/op_signatures.txt
"""

from typing import Any

from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session as c_api

PREFACE = """\
# Written by scripts/list-op-signatures.py. A line is OP INPUT... > OUTPUT..., and each of those is one of:
#   9         a tensor of that DataType
#   T, T=3    a tensor whose type is that attribute, which may have a default
#   N*T       as many such tensors as the attribute N says
#   *Tout     a tensor for each type in that attribute
# After &, the tensors are references."""


def word_for(op: Any, argument: Any) -> str:
    defaults = {attribute.name: attribute.default_value for attribute in op.attr}
    if argument.type_list_attr:
        word = f"*{argument.type_list_attr}"
    elif argument.type_attr:
        default = defaults[argument.type_attr].type
        word = f"{argument.type_attr}={default}" if default else argument.type_attr
    else:
        word = str(argument.type)
    if argument.number_attr:
        word = f"{argument.number_attr}*{word}"
    return "&" * argument.is_ref + word


def main() -> None:
    ops = OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList())).op
    print(PREFACE)
    for op in sorted(ops, key=lambda op: op.name):
        inputs, outputs = ([word_for(op, one) for one in side] for side in (op.input_arg, op.output_arg))
        print(op.name, *inputs, ">", *outputs)


if __name__ == "__main__":
    main()
