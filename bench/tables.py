"""Markdown tables of engines' times."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Report = dict[str, Any]

TITLES = {
    "thaw": "Thaw",
    "tensorflow": "TensorFlow",
    "xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "litert": "LiteRT",
    "ncnn": "ncnn",
}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def ratio_text(peer: Report) -> str:
    ratio = peer["ratio"]
    return f"{ratio['median']:.2f} ({ratio['low']:.2f}–{ratio['high']:.2f})"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def rewrite(page: Path, sections: dict[str, str]) -> None:
    """Replaces what stands between <!-- NAME --> and <!-- end -->."""

    def replacement(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{sections[match[1]]}\n<!-- end -->"

    page.write_text(
        re.sub(r"<!-- (?!end)([\w ]+) -->\n.*?<!-- end -->", replacement, page.read_text(), flags=re.S)
    )


def fastest_peer(engines: Iterable[Report]) -> Report | None:
    return min(
        (one for one in engines if "ratio" in one), key=lambda one: one["ratio"]["median"], default=None
    )


def by_engine(reports: dict[str, Report]) -> tuple[list[str], dict[str, dict[str, Report]]]:
    """The engines that occur, and each net's results by engine."""
    results = {label: {one["engine"]: one for one in report["engines"]} for label, report in reports.items()}
    return [name for name in TITLES if any(name in engines for engines in results.values())], results


def cell(one: Report | None, text: Callable[[Report], str]) -> str:
    return "not run" if one is None else "failed" if "problem" in one else text(one)


def summary(ratios: Iterable[float]) -> str:
    ratios = list(ratios)
    mean = geometric_mean(ratios)
    return f"The geometric mean of {len(ratios)} is {mean:.2f}, and the least {min(ratios):.2f}."


def latency_table(reports: dict[str, Report]) -> str:
    names, results = by_engine(reports)
    header = ["Net", *(TITLES[name] for name in names), "Fastest peer / Thaw"]
    with_errors = names if len(names) == 2 else ["thaw"]
    header += [f"{TITLES[name]}'s error" for name in with_errors]
    has_shares = all("share_of_peak" in report for report in reports.values())
    rows, ratios = [], []
    for label, engines in results.items():
        times = [cell(engines.get(name), lambda one: figure(1e3 * one["p50_seconds"])) for name in names]
        fastest = fastest_peer(engines.values())
        ratios += [fastest["ratio"]["median"]] if fastest else []
        errors = [cell(engines[name], lambda one: f"{one['relative_error']:.1e}") for name in with_errors]
        share = [f"{reports[label]['share_of_peak']:.0%}"] if has_shares else []
        rows.append([label, *times, ratio_text(fastest) if fastest else "", *errors, *share])
    table = markdown(header + ["Of the peak"] * has_shares, rows)
    return f"{table}\n\n{summary(ratios)}" if ratios else table


def footprint_table(reports: dict[str, Report], shown: Iterable[str] = ()) -> str:
    """Rows for the nets that are `shown`, or else for all, and a summary of all."""

    def footprint(one: Report) -> str:
        return f"{figure(one['cold_start_seconds'])} s, {one['peak_memory_bytes'] / 1e6:,.0f} MB"

    names, results = by_engine(reports)

    def ratios(key: str) -> Iterator[float]:
        for engines in results.values():
            if peers := [one[key] for one in engines.values() if "ratio" in one]:
                yield min(peers) / engines["thaw"][key]

    rows = [
        [label, *(cell(results[label].get(name), footprint) for name in names)] for label in shown or results
    ]
    table = markdown(["Net", *(TITLES[name] for name in names)], rows)
    if not any(ratios("cold_start_seconds")):
        return table
    return (
        f"{table}\n\n- The quickest peer's start over Thaw's. {summary(ratios('cold_start_seconds'))}\n"
        f"- The smallest peer's memory over Thaw's. {summary(ratios('peak_memory_bytes'))}"
    )


def ops_tables(reports: list[Report]) -> str:
    families = []
    for family in sorted({one["family"] for one in reports}):
        ratios = [one["ratio"] for one in reports if one["family"] == family]
        families.append([family, str(len(ratios)), f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"])
    worst = sorted(reports, key=lambda one: one["ratio"])[:10]
    return "\n\n".join(
        [
            summary(one["ratio"] for one in reports),
            markdown(["Family", "Cases", "Geometric mean", "Least"], families),
            markdown(
                ["The worst ten", "Thaw, ms", "TensorFlow / Thaw"],
                [[one["name"], figure(1e3 * one["seconds"]), f"{one['ratio']:.2f}"] for one in worst],
            ),
        ]
    )
