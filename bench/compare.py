"""Times Thaw against its peers on the benchmark nets, and prints the tables of docs/performance.md.

python -m bench.compare [--folder build/nets] [--against tensorflow,openvino] [NET[@BATCH] ...]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Report = dict[str, Any]

DEFAULT_NETS = """
    vgg16 resnet50_v2 resnet50_v2@16 mobilenet_v1 mobilenet_v2_1.4 inception_v3 inception_resnet_v2
    nasnet_mobile efficientnet_b0 densenet121 xception unet ssd_mobilenet_v1 bert_base
    conv5x5_228 conv2d avg_pool conv_2 conv_3
""".split()  # noqa: SIM905

TITLES = {
    "thaw": "Thaw",
    "tensorflow": "TensorFlow",
    "xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "tf2onnx": "ONNX Runtime on tf2onnx's export",
    "openvino": "OpenVINO",
}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def ratio_text(peer: Report) -> str:
    ratio = peer["ratio"]
    return f"{ratio['median']:.2f} ({ratio['low']:.2f}–{ratio['high']:.2f})"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def latency_row(label: str, engines: dict[str, Report]) -> list[str]:
    times = [
        figure(1e3 * one["p50_seconds"]) if "problem" not in one else "failed" for one in engines.values()
    ]
    peers = [one for one in engines.values() if "ratio" in one]
    fastest = min(peers, key=lambda peer: peer["ratio"]["median"], default=None)
    ratios = [
        ratio_text(one) if one and "ratio" in one else "" for one in (fastest, engines.get("tensorflow"))
    ]
    errors = [engines.get(name, {}).get("relative_error") for name in ("thaw", "openvino")]
    return [label, *times, *ratios, *("" if error is None else f"{error:.1e}" for error in errors)]


def footprint_row(label: str, engines: dict[str, Report]) -> list[str]:
    cells = [
        "failed"
        if "problem" in one
        else f"{figure(one['cold_start_seconds'])} s, {one['peak_memory_bytes'] / 1e6:,.0f} MB"
        for one in engines.values()
    ]
    return [label, *cells]


def tables(reports: dict[str, Report]) -> str:
    results = {
        label: {one["engine"]: one for one in report["runs"][0]["engines"]}
        for label, report in reports.items()
    }
    first = next(iter(reports.values()))
    titles = [TITLES[name] for name in next(iter(results.values()))]
    everyone = [one for engines in results.values() for one in engines.values()]
    versions = {TITLES[one["engine"]]: one["version"] for one in everyone if one["version"]}
    header = ["Net", *titles, "Fastest peer / Thaw", "TensorFlow / Thaw", "Thaw's error", "OpenVINO's error"]
    parts = [
        f"{first['processor']}, {first['runs'][0]['threads']} threads, float32, "
        f"{first['rounds']} interleaved rounds. "
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}.",
        "Median milliseconds. A ratio is the rounds' median, with its 10th and 90th percentiles.\n"
        "An error is the norm of the difference from TensorFlow's output over the norm of that output.\n"
        'Where a peer "failed", it cannot run the net; the report of `thaw bench` says why.',
        markdown(header, [latency_row(label, engines) for label, engines in results.items()]),
        "From starting the process to the first result, and peak memory:",
        markdown(["Net", *titles], [footprint_row(label, engines) for label, engines in results.items()]),
    ]
    return "\n\n".join(parts)


def measure(net: str, arguments: argparse.Namespace) -> Report:
    name, _, batch = net.partition("@")
    path = arguments.reports / f"{net}.json"
    if not (arguments.reuse and path.exists()):
        print(f"timing {net}", file=sys.stderr)
        command = [
            arguments.thaw,
            "bench",
            arguments.folder / name,
            "--python",
            sys.executable,
            "--json",
            path,
        ]
        for option, value in {**vars(arguments), "batch": batch}.items():
            if option in ("against", "threads", "rounds", "batch") and value:
                command += [f"--{option}", str(value)]
        if status := subprocess.call(command, stdout=sys.stderr):
            sys.exit(status)
    return dict(json.loads(path.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Builds the nets that are lacking, times them, and prints Markdown."
    )
    parser.add_argument("nets", nargs="*", metavar="NET[@BATCH]", default=DEFAULT_NETS)
    parser.add_argument("--folder", type=Path, default=Path("build/nets"), help="where the nets are kept")
    parser.add_argument("--reports", type=Path, default=Path("build/bench"), help="receives each net's JSON")
    parser.add_argument("--reuse", action="store_true", help="do not time a net again if it has a report")
    parser.add_argument("--thaw", type=Path, default=Path("build/thaw"))
    parser.add_argument("--against", default="tensorflow,xla,onnxruntime,tf2onnx,openvino")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()

    names = dict.fromkeys(net.partition("@")[0] for net in arguments.nets)
    # In another process, so that TensorFlow's memory is free again before anything is timed.
    if lacking := [name for name in names if not (arguments.folder / name / "case.json").exists()]:
        build = [sys.executable, "-m", "bench.build_nets", "--folder", arguments.folder, *lacking]
        if status := subprocess.call(build, stdout=sys.stderr):
            sys.exit(status)
    arguments.reports.mkdir(parents=True, exist_ok=True)
    print(tables({net.replace("@", ", batch "): measure(net, arguments) for net in arguments.nets}))


if __name__ == "__main__":
    main()
