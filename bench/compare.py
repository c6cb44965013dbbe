"""Times Thaw against its peers on the benchmark nets, and prints Markdown tables.

python -m bench.compare [--folder build/nets] [--against tensorflow,openvino] [NET[@BATCH] ...]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from bench.tables import Report, footprint_table, latency_table

DEFAULT_NETS = """
    vgg16 resnet50_v2 resnet50_v2@16 mobilenet_v1 mobilenet_v2_1.4 inception_v3 inception_resnet_v2
    nasnet_mobile efficientnet_b0 densenet121 xception unet ssd_mobilenet_v1 bert_base
    conv5x5_228 conv2d avg_pool conv_2 conv_3
""".split()  # noqa: SIM905


def measure(net: str, arguments: argparse.Namespace) -> Report:
    name, _, batch = net.partition("@")
    path = arguments.reports / f"{net}.json"
    if not (arguments.reuse and path.exists()):
        print(f"timing {net}", file=sys.stderr)
        command = [arguments.thaw, "bench", arguments.folder / name, "--python", sys.executable]
        command += ["--profile", "--json", path]
        for option, value in {**vars(arguments), "batch": batch}.items():
            if option in ("against", "threads", "rounds", "batch") and value:
                command += [f"--{option}", str(value)]
        if status := subprocess.call(command, stdout=sys.stderr):
            sys.exit(status)
    return dict(json.loads(path.read_text()))


def measure_all(nets: list[str], arguments: argparse.Namespace) -> dict[str, Report]:
    names = dict.fromkeys(net.partition("@")[0] for net in nets)
    # In another process, so that TensorFlow's memory is free again before anything is timed.
    if lacking := [name for name in names if not (arguments.folder / name / "case.json").exists()]:
        build = [sys.executable, "-m", "bench.build_nets", "--folder", arguments.folder, *lacking]
        if status := subprocess.call(build, stdout=sys.stderr):
            sys.exit(status)
    arguments.reports.mkdir(parents=True, exist_ok=True)
    return {net.replace("@", ", batch "): measure(net, arguments) for net in nets}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, default=Path("build/nets"), help="where the nets are kept")
    parser.add_argument("--reports", type=Path, default=Path("build/bench"), help="receives each net's JSON")
    parser.add_argument("--reuse", action="store_true", help="do not time a net again if it has a report")
    parser.add_argument("--thaw", type=Path, default=Path("build/thaw"))
    parser.add_argument("--against", default="tensorflow,xla,onnxruntime,tf2onnx,openvino")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Builds the nets that are lacking, times them, and prints Markdown."
    )
    parser.add_argument("nets", nargs="*", metavar="NET[@BATCH]", default=DEFAULT_NETS)
    add_options(parser)
    arguments = parser.parse_args()
    reports = measure_all(arguments.nets, arguments)
    print("Median milliseconds:", latency_table(reports), sep="\n\n")
    print("\nProcess start to first result, and peak memory:", footprint_table(reports), sep="\n\n")


if __name__ == "__main__":
    main()
