"""Writes cases as files.

python write_cases.py           the fixtures of tests/formats/tflite_test.cc
python write_cases.py FOLDER    all the small cases, as seeds for the fuzzer
"""

import pathlib
import sys

import lite
from all_cases import CASES

FIXTURES = {
    "total": "running_total-True",
    "rnn": "rnn_step-dynamic",
    "sparse": "sparse_weights-4-Uint8",
    "loop": "growing_loop-3",
}
MOST_SEED_BYTES = 8000


def contents_of(name):
    return lite.serialize(lite.model_of(*CASES[name].graphs))


if __name__ == "__main__":
    if sys.argv[1:]:
        folder = pathlib.Path(sys.argv[1])
        files = {
            index: data for index, data in enumerate(map(contents_of, CASES)) if len(data) <= MOST_SEED_BYTES
        }
    else:
        folder = lite.ROOT / "tests/formats/fixtures"
        files = {stem: contents_of(name) for stem, name in FIXTURES.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for stem, data in files.items():
        (folder / f"{stem}.tflite").write_bytes(data)
