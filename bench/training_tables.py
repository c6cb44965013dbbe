"""Markdown tables of what `thaw train --against ... --json` reports. Reports are keyed by row."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean

from bench.tables import Report, cell, fastest_peer, figure, markdown, ratio_text

TITLES = {
    "thaw": "Thaw",
    "keras": "Keras",
    "keras-xla": "Keras, XLA",
    "tensorlayer": "TensorLayer",
    "tflearn": "TFLearn",
    "pytorch": "PyTorch",
    "pytorch-compile": "PyTorch, compiled",
}
NOT_MEASURED = "Not measured."


def engines_of(report: Report) -> dict[str, Report]:
    return {one["engine"]: one for one in report["engines"]}


def names_in(reports: Iterable[Report]) -> list[str]:
    present = {name for report in reports for name in engines_of(report)}
    return [name for name in TITLES if name in present]


def cells(report: Report, names: list[str], text: Callable[[Report], str]) -> list[str]:
    return [cell(engines_of(report).get(name), text) for name in names]


def distinct(texts: Iterable[str]) -> str:
    """Rows are measured singly, and so may differ in their setting."""
    return "; ".join(dict.fromkeys(texts))


def setting(reports: list[Report]) -> str:
    machines = distinct(f"{one['processor']}, threads: {one['threads']}" for one in reports)
    data = distinct(f"{one['examples']:,} examples of {one['data']}" for one in reports)
    engines = [one for report in reports for one in report["engines"] if one["version"]]
    versions = distinct(f"{TITLES[one['engine'].partition('-')[0]]} {one['version']}" for one in engines)
    return f"{machines}. {data}.\n{versions}."


def percent(one: Report) -> str:
    return f"{100 * one['test']['accuracy']:.2f}"


def speed_table(reports: dict[str, Report]) -> str:
    if not reports:
        return NOT_MEASURED
    names = names_in(reports.values())
    rows = [
        [
            row,
            f"{report['rounds']} × {report['steps_per_round']} of {report['steps_per_epoch']}",
            *cells(report, names, lambda one: figure(one["epoch_seconds"])),
        ]
        for row, report in reports.items()
    ]
    header = ["Row", "Steps timed, of an epoch's", *(TITLES[name] for name in names)]
    return f"{setting(list(reports.values()))}\n\n{markdown(header, rows)}"


def ratio_table(reports: dict[str, Report]) -> str:
    reports = {row: report for row, report in reports.items() if fastest_peer(report["engines"])}
    if not reports:
        return NOT_MEASURED
    names = [name for name in names_in(reports.values()) if name != "thaw"]
    columns = {TITLES[name]: [name] for name in names}
    columns |= {"Keras's better mode": ["keras", "keras-xla"], "Fastest peer": names}
    rows = [[row] for row in reports] + [["**Geometric mean**"]]
    for rivals in columns.values():
        peers = [
            fastest_peer(one for one in report["engines"] if one["engine"] in rivals)
            for report in reports.values()
        ]
        ratios = [peer["ratio"]["median"] for peer in peers if peer]
        texts = [ratio_text(peer) if peer else "no figure" for peer in peers]
        texts.append(f"**{geometric_mean(ratios):.2f}**" if len(ratios) == len(peers) else "")
        for row, text in zip(rows, texts, strict=True):
            row.append(text)
    return markdown(["Row", *columns], rows)


def accuracy_table(runs: dict[str, list[Report]]) -> str:
    """A row has a report for each engine."""
    if not runs:
        return NOT_MEASURED
    merged = {row: {"engines": [one["engines"][0] for one in reports]} for row, reports in runs.items()}
    names = names_in(merged.values())
    rows = []
    for row, report in merged.items():
        scores = {name: one["test"]["accuracy"] for name, one in engines_of(report).items()}
        lead = f"{100 * (scores['thaw'] - scores['keras']):+.2f}" if {"thaw", "keras"} <= set(scores) else ""
        rows.append([row, *cells(report, names, percent), lead])
    return markdown(["Row", *(TITLES[name] for name in names), "Thaw less Keras"], rows)


def early_accuracy_table(reports: dict[str, Report]) -> str:
    if not reports:
        return NOT_MEASURED
    names = names_in(reports.values())
    rows = [
        [row, str(report["steps"]), f"{report['tested_examples']:,}", *cells(report, names, percent)]
        for row, report in reports.items()
    ]
    return markdown(["Row", "Steps", "Test images", *(TITLES[name] for name in names)], rows)
