"""Times every suite, and rewrites the tables of docs/performance.md and the README's chart.

python -m bench.publish [--folder build/nets] [--rounds N] [--reuse]
"""

import argparse
import os
import subprocess
from pathlib import Path
from unittest import mock

from bench.chart import Bar, chart
from bench.compare import DEFAULT_NETS, add_options, measure_all
from bench.tables import TITLES, Report, fastest_peer, footprint_table, latency_table, markdown, rewrite

DOCS = Path(__file__).parents[1] / "docs"
SMALLER_SUITE = ["vgg16", "resnet50_v2", "mobilenet_v1", "mobilenet_v2_1.4", "inception_v3"]
OP_GRAPHS = ("conv", "avg_pool")

# ONNX Runtime has no such switch.
HELD_TO_AVX2 = {"THAW_MAX_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def peak_gflops(arguments: argparse.Namespace) -> float:
    program = arguments.reports / "peak"
    source = Path(__file__).with_name("peak.cc")
    subprocess.run(
        ["g++", "-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", source, "-o", program], check=True
    )
    # Many short tries, so that one of them has the cores to itself.
    return max(float(subprocess.check_output([program, str(arguments.threads)])) for _ in range(200))


def peak_table(reports: dict[str, Report], peak: float) -> str:
    rows = []
    for label, report in reports.items():
        run = report["runs"][0]
        if gflop := sum(step["flops"] for step in run["profile"]) / 1e9:
            rate = gflop / run["engines"][0]["p50_seconds"]
            rows.append([label, f"{gflop:.3g}", f"{rate:.0f}", f"{rate / peak:.0%}"])
    return markdown(["Net", "GFLOP", "GFLOP/s", f"Of the peak, {peak:.0f}"], rows)


def speed_chart(reports: dict[str, Report], threads: int) -> str:
    bars = []
    for label, report in reports.items():
        peer = fastest_peer(report["runs"][0]["engines"])
        if peer and not label.startswith(OP_GRAPHS):
            bars.append(Bar(label, peer["ratio"]["median"], TITLES[peer["engine"]].partition(" on ")[0]))
    bars.sort(key=lambda bar: -bar.ratio)
    return chart(f"Thaw's speed over the fastest peer's (float32, {threads} threads)", bars)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    arguments = parser.parse_args()

    def smaller_suite(name: str, *more: str, **changes: object) -> str:
        options = argparse.Namespace(**{**vars(arguments), "reports": arguments.reports / name, **changes})
        return latency_table(measure_all([*SMALLER_SUITE, *more], options))

    reports = measure_all(DEFAULT_NETS, arguments)
    sections = {
        "latency": latency_table(reports),
        "footprint": footprint_table({name: reports[name] for name in SMALLER_SUITE}),
        "peak": peak_table(reports, peak_gflops(arguments)),
        "one thread": smaller_suite("one-thread", threads=1, against="onnxruntime,openvino"),
    }
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()
    with mock.patch.dict(os.environ, HELD_TO_AVX2):
        against = "openvino" if has_avx512 else "onnxruntime,openvino"
        sections["avx2"] = smaller_suite("avx2", "bert_base", against=against)
    rewrite(DOCS / "performance.md", sections)
    (DOCS / "speed.svg").write_text(speed_chart(reports, arguments.threads))


if __name__ == "__main__":
    main()
