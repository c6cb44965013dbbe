"""The baseline: python with_pandas.py MODEL IN.csv OUT.csv. Prints its seconds after imports and loading."""

import sys
import time

import numpy as np
import pandas as pd
import tensorflow as tf

BATCH = 16384


def main(model_path: str, source: str, target: str) -> None:
    model = tf.saved_model.load(model_path)
    serve = model.signatures["serving_default"]
    specs = serve.structured_input_signature[1]
    start = time.perf_counter()
    table = pd.read_csv(source)
    columns = {name: table[name].to_numpy(spec.dtype.as_numpy_dtype)[:, None] for name, spec in specs.items()}
    scores = [
        serve(**{name: tf.constant(values[first : first + BATCH]) for name, values in columns.items()})[
            "churn"
        ]
        for first in range(0, len(table), BATCH)
    ]
    pd.DataFrame({"id": table["id"], "churn": np.concatenate(scores)[:, 0]}).to_csv(target, index=False)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
