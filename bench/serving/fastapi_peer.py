"""The baseline for small requests: FastAPI over ONNX Runtime, with no validation or threads to slow it."""

import os

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response

onnxruntime.disable_telemetry_events()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["MODEL"], options, ["CPUExecutionProvider"])
app = FastAPI()


@app.post("/v1/models/default:predict")
async def predict(request: Request) -> Response:
    x = np.array(orjson.loads(await request.body())["instances"], np.float32)
    (y,) = session.run(None, {"x": x})
    return Response(
        orjson.dumps({"predictions": y}, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
    )
