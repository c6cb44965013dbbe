"""The adapters that let Thaw's tools run other engines, with a socket as descriptor 3.

python ARCHIVE ROLE            runs models
python ARCHIVE ROLE THREADS    trains nets
"""

import os
import sys

# The peers run on the CPU, and report to nobody.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

try:
    from server import Server, serve
    from training import TrainingServer
except ImportError:
    sys.exit(127)  # "Could not start". Without NumPy there is no channel to say more on.

serve(lambda: TrainingServer(sys.argv[1], sys.argv[2]) if sys.argv[2:] else Server(sys.argv[1]))
