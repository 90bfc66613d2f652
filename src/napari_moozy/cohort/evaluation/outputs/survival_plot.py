"""Plot the Kaplan-Meier curves of the two risk groups, with bands and numbers at risk."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from napari_moozy.cohort.evaluation.risk_groups import HIGHER, LOWER, RiskGroups
from napari_moozy.export.data.plots import Plot, add_key
from napari_moozy.heatmaps.legend import shortened

_COLOURS = {LOWER: "C0", HIGHER: "C3"}


def kaplan_meier_plot(groups: RiskGroups, time_column: str, title: str) -> Plot:
    """Estimate each group's survival, with its pointwise 95% band."""
    from lifelines import KaplanMeierFitter  # It takes a second to import.

    curves = []
    for name, members in groups.patients.groupby("risk_group"):
        fitted = KaplanMeierFitter().fit(members.time, members.event)
        curve = fitted.event_table[["at_risk", "observed", "censored"]].copy()
        curve["survival"] = fitted.survival_function_.to_numpy()
        curve[["low", "high"]] = fitted.confidence_interval_.to_numpy()
        curves.append(curve.rename_axis("time").reset_index().assign(risk_group=name))
    tests = groups.words.replace("; ", "\n")
    draw = partial(_draw, time_column=time_column, title=f"{title}\n{tests}")
    return Plot("kaplan-meier", pd.concat(curves), draw)


def _draw(figure: FigureBase, data: pd.DataFrame, time_column: str, title: str) -> None:
    axes, below = figure.subplots(2, height_ratios=[7, 1], sharex=True)
    last = data.time.max()
    ticks = [tick for tick in MaxNLocator(5).tick_values(0, last) if 0 <= tick <= last]
    lines, names = [], []
    for place, (name, curve) in enumerate(data.groupby("risk_group")):
        colour = _COLOURS[name]
        lines += axes.step(curve.time, curve.survival, where="post", color=colour)
        band = curve.time, curve.low, curve.high
        axes.fill_between(*band, step="post", color=colour, alpha=0.15, linewidth=0)
        censored = curve[curve.censored > 0]
        axes.plot(censored.time, censored.survival, "|", color=colour, markersize=4)
        names.append(f"{name.capitalize()} risk")
        at_risk = np.r_[curve.at_risk, 0][np.searchsorted(curve.time, ticks)]
        for tick, count in zip(ticks, at_risk, strict=True):
            below.text(tick, place, str(count), color=colour, ha="center", va="center")
    add_key(axes, lines, names, "best")
    axes.set(title=title, ylabel="Share without an event", ylim=(0, 1.03), xticks=ticks)
    axes.set_xlabel(shortened(time_column, 40))
    axes.tick_params(labelbottom=True)
    below.set(ylim=(-0.5, 1.5), yticks=[], ylabel="At risk", frame_on=False)
    below.tick_params(bottom=False, labelbottom=False)
