"""Turns samples into the lines of a Markdown table, and judges them against the targets."""

from .programs import PROGRAMS
from .row import AtMost


def line(cells):
    return "| " + " | ".join(cells) + " |"


def header(peers):
    titles = ["workload", "workers", "twill", *(PROGRAMS[peer].title for peer in peers), "ratio", "target", "result"]
    return line(titles) + "\n" + line(["---", *["--:"] * (len(titles) - 3), "---", "---"])


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def figure_cell(row, samples):
    """`samples` is None for a program that was not run, and empty for one that failed."""
    if not samples:
        return "" if samples is None else "failed"
    figure = row.summary(samples)
    if len(samples) == 1 or figure == 0:
        return number(figure)
    return f"{number(figure)} ({(max(samples) - min(samples)) / figure:.0%})"


def ratio(row, figures, peers):
    """twill's figure over the lowest of `peers`. None unless they all ran, lest it flatter twill."""
    if not peers or any(name not in figures for name in (row.subject, *peers)):
        return None
    lowest = min(figures[peer] for peer in peers)
    return figures[row.subject] / lowest if lowest > 0 else None


def judge(row, target, workers, figures):
    """Returns the ratio (if the target is one), the target in words, and whether it is met (if known)."""
    if isinstance(target, AtMost):
        figure = figures.get(row.subject)
        return None, f"at most {number(target.limit)}", None if figure is None else figure <= target.limit
    value = ratio(row, figures, target.of or row.peers)
    limit = target.limit_for(workers)
    if limit is None:
        return value, "", None
    names = " or ".join(PROGRAMS[peer].title for peer in target.of)
    return value, f"{limit} of {names}" if names else str(limit), None if value is None else value <= limit


def figures_of(row, samples):
    return {name: row.summary(values) for name, values in samples.items() if values}


def bars(row, workers, samples):
    """What the chart shows of a row: each ratio that has a target."""
    for target in row.targets:
        value, _, met = judge(row, target, workers, figures_of(row, samples))
        if value is not None and met is not None:
            against = f", to {PROGRAMS[target.of[0]].title}" if len(target.of) == 1 else ""
            on = f", {workers} workers" if workers > 1 else ""
            yield f"{row.name}{on}{against}", value, target.limit_for(workers)


def row_line(row, workers, samples, peers):
    figures = figures_of(row, samples)
    verdicts = [judge(row, target, workers, figures) for target in row.targets]
    return line([
        row.title,
        str(workers),
        *(figure_cell(row, samples.get(name)) for name in (row.subject, *peers)),
        "; ".join(f"{value:.2f}" for value, _, _ in verdicts if value is not None),
        "; ".join(words for _, words, _ in verdicts),
        "; ".join({True: "met", False: "**missed**", None: "-"}[met] for _, _, met in verdicts),
    ])
