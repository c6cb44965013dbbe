"""Times every suite, and rewrites the tables of docs/performance.md and the README's chart.

python -m bench.publish [--folder build/nets] [--rounds N] [--reuse]
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

from bench.chart import Bar, chart
from bench.compare import add_options, measure_all
from bench.suites import NARROW, SAMPLE, SUITES
from bench.tables import TITLES, Report, fastest_peer, footprint_table, latency_table, ops_tables, rewrite

DOCS = Path(__file__).parents[1] / "docs"
PROCESSOR = Path("/proc/cpuinfo")

# The others have no such switch.
HELD_TO_AVX2 = {"THAW_MAX_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def peak_gflops(arguments: argparse.Namespace) -> float:
    program = arguments.reports / "peak"
    flags = ["-std=c++20", "-O2", "-march=native", "-mtune=generic", "-ffp-contract=fast"]
    subprocess.run(["g++", *flags, Path(__file__).with_name("peak.cc"), "-o", program], check=True)
    # Many short tries, so that one of them has a core to itself.
    return arguments.threads * max(float(subprocess.check_output([program, "1"])) for _ in range(200))


def gflop_of(net: str, arguments: argparse.Namespace) -> float:
    name, _, batch = net.partition("@")
    path = arguments.reports / f"{name}.profile.json"
    if not path.exists():
        command = [
            arguments.thaw,
            "bench",
            arguments.folder / name,
            "--profile",
            "--rounds",
            "1",
            "--json",
            path,
        ]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    steps = json.loads(path.read_text())["runs"][0]["profile"]
    return int(batch or 1) * float(sum(step["flops"] for step in steps)) / 1e9


def swept_ops(arguments: argparse.Namespace) -> str:
    path = arguments.reports / "ops.json"
    if not (arguments.reuse and path.exists()):
        command = [
            sys.executable,
            "-m",
            "bench.ops",
            "--threads",
            str(arguments.threads),
            "--json",
            str(path),
        ]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return ops_tables(json.loads(path.read_text()))


def setting(reports: dict[str, Report], peak: float) -> str:
    engines = [one for report in reports.values() for one in report["engines"] if "version" in one]
    versions = {TITLES[one["engine"]]: one["version"] for one in engines}
    processor = re.findall(r"model name\s*: (.*)", PROCESSOR.read_text())[0]
    first = next(iter(reports.values()))
    machine = f"{processor}, with a peak of {peak:.0f} GFLOP/s"
    machine += f"; threads: {first['threads']}; rounds: {first['rounds']}"
    return f"{machine}.\n{', '.join(f'{name} {version}' for name, version in versions.items())}."


def speed_chart(reports: dict[str, Report], threads: int) -> str:
    peers = {label: fastest_peer(report["engines"]) for label, report in reports.items()}
    bars = [
        Bar(label, peer["ratio"]["median"], TITLES[peer["engine"]]) for label, peer in peers.items() if peer
    ]
    bars.sort(key=lambda bar: -bar.ratio)
    return chart(f"Thaw's speed over the fastest peer's (float32, {threads} threads)", bars)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--thaw", type=Path, default=Path("build/thaw"))
    arguments = parser.parse_args()

    def variant(name: str, nets: list[str] = SAMPLE, **changes: object) -> str:
        options = argparse.Namespace(**{**vars(arguments), "reports": arguments.reports / name, **changes})
        return latency_table(measure_all(nets, options))

    suites = {name: measure_all(nets, arguments) for name, nets in SUITES.items()}
    peak = peak_gflops(arguments)
    for name, nets in SUITES.items():
        for net, report in zip(nets, suites[name].values(), strict=True):
            report["share_of_peak"] = gflop_of(net, arguments) / report["engines"][0]["p50_seconds"] / peak
    nets_timed = suites["classifiers"] | suites["families"]
    sections = {
        **{name: latency_table(reports) for name, reports in suites.items()},
        "setting": setting(nets_timed, peak),
        "footprint": footprint_table(nets_timed, SAMPLE),
        "ops": swept_ops(arguments),
        "one thread": variant("one-thread", threads=1, against="onnxruntime,openvino,litert,ncnn"),
    }
    features = PROCESSOR.read_text().split()
    if "avx512_bf16" not in features:
        sections["bf16"] = "This processor has no bfloat16 products, so there is no table."
    for precision, (peers, names) in NARROW.items():
        if precision not in sections:
            sections[precision] = variant(precision, names.split(), precision=precision, against=peers)
    sections["avx2"] = "This processor has no AVX-512, so every table above is of AVX2."
    if "avx512f" in features:
        with mock.patch.dict(os.environ, HELD_TO_AVX2):
            sections["avx2"] = variant("avx2", against="openvino")
    rewrite(DOCS / "performance.md", sections)
    (DOCS / "speed.svg").write_text(speed_chart(nets_timed, arguments.threads))


if __name__ == "__main__":
    main()
