"""One picture: latency against offered load, and payments for each CPU-second."""

from statistics import median

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.speed.latency import BUDGET_MS
from benchmarks.speed.systems import TITLES
from benchmarks.tables import column

_COLOURS = dict(
    zip(TITLES.values(), ("#999999", "#000000", "#e69f00", "#cc79a7", "#0072b2", "#56b4e9"), strict=True)
)
_PLAIN = "{x:,.0f}"


def draw(results, file):
    """Returns whether there was anything to draw."""
    panels = {part: panel for part, panel in _PANELS.items() if part in results}
    figure = Figure(figsize=(6 * len(panels), 4), layout="constrained")
    for number, (part, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number)
        axes.spines[["top", "right"]].set_visible(False)
        panel(axes, results[part])
    if panels:
        figure.savefig(file, dpi=130)
    return bool(panels)


def _latency(axes, results):
    for title, steps in results.items():
        timed = [step for step in steps if step["rate"] and step["latency_ms"]]
        rates = sorted({step["rate"] for step in timed})
        p99s = [median(step["latency_ms"]["p99"] for step in timed if step["rate"] == rate) for rate in rates]
        axes.plot(rates, p99s, "o-", color=_COLOURS[title], label=title)
    axes.axhline(BUDGET_MS, color="black", linestyle=":", label=f"{BUDGET_MS} ms")
    axes.set(xscale="log", yscale="log", xlabel="Payments offered a second", ylabel="ms")
    axes.set_title("p99 from scheduled send to score", loc="left")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter(_PLAIN))
        axis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3)


def _throughput(axes, results):
    for title, runs in results.items():
        speeds = column(runs, "per_cpu_s")
        middle, colour = median(speeds), _COLOURS[title.partition(",")[0]]
        axes.barh(title, middle, xerr=[[middle - min(speeds)], [max(speeds) - middle]], color=colour)
        axes.annotate(f"{middle:,.0f}", (max(speeds), title), (5, 0), textcoords="offset points", va="center")
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter(StrMethodFormatter(_PLAIN))
    axes.set_title("Payments for each CPU-second", loc="left")


_PANELS = {"latency": _latency, "throughput": _throughput}
