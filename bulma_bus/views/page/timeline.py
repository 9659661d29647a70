"""The timeline as SVG. Horizontal positions are percentages, so that zooming is only a change of width."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from html import escape

from bulma_bus.store.clock import stamp
from bulma_bus.text import duration, one_line
from bulma_bus.views.chart import QUEUE, SLOT, Arrow, Bar, Chart

ZOOMS = (1, 6, 36, 216)  # as in style.css
IDLE_SECONDS = 1800
_ROW, _PAD, _AXIS, _MAX_ROWS, _MAX_LANES, _PIXELS = 20, 6, 22, 4, 12, 1000
_COLOURS = 5  # for graphs, in style.css; the next is grey
_OTHER = "other"


def text(value: object, limit: int = 200) -> str:
    """Stored text stays text."""
    return escape(one_line(str(value), limit))


class Scale:
    """From a time to a percentage, with the long idle stretches shortened."""

    def __init__(self, intervals: Iterable[tuple[float, float]]) -> None:
        busy: list[list[float]] = []
        for start, end in sorted(intervals):
            if busy and start - busy[-1][1] <= IDLE_SECONDS:
                busy[-1][1] = max(busy[-1][1], end)
            else:
                busy.append([start, end])
        seconds = sum(end - start for start, end in busy) or 60
        self._gap = seconds * min(0.02, 0.15 / len(busy))
        self._busy, self._starts, self._offsets = busy, [start for start, _ in busy], [0.0]
        for start, end in busy:
            self._offsets.append(self._offsets[-1] + end - start + self._gap)
        self._total = max(1.0, self._offsets.pop() - self._gap)

    def __call__(self, moment: float) -> float:
        at = max(0, bisect_right(self._starts, moment) - 1)
        return 100 * (self._offsets[at] + moment - self._starts[at]) / self._total

    def time_at(self, percent: float) -> float:
        offset = percent * self._total / 100
        at = max(0, bisect_right(self._offsets, offset) - 1)
        return max(self._starts[at], min(self._starts[at] + offset - self._offsets[at], self._busy[at][1]))

    def gaps(self) -> Iterator[tuple[float, float]]:
        return ((end, start) for (_, end), (start, _) in zip(self._busy, self._busy[1:], strict=False))


def svg(chart: Chart) -> str:
    bars, arrows = sorted(chart.bars, key=lambda bar: (bar.start, -(bar.end or 0))), chart.arrows
    scale = Scale([*((bar.start, bar.end or bar.start) for bar in bars), *((each.at, each.at) for each in arrows)])
    lanes, top = _lanes(bars, arrows, chart.graphs), _AXIS
    names, shapes, middles = [], [], {}
    for lane in lanes:
        own = [bar for bar in bars if bar.lane == lane or (lane == _OTHER and bar.lane not in lanes)]
        rows = list(_rows(own))
        drawn = "".join(_bar(bar, scale, top + _PAD + row * _ROW) for bar, row in zip(own, rows, strict=True))
        colour = _colour(lane, chart.graphs)
        shapes += [f'<line class="rule" x2="100%" y1="{top}" y2="{top}"/><g class="{colour}">{drawn}</g>']
        middles[lane] = top + _PAD + _ROW // 2 - 1
        names.append(f'<text class="lane" y="{middles[lane] + 4}">{text(lane, 11)}</text>')
        top += 2 * _PAD + _ROW * (max(rows, default=0) + 1)
    hops = map(partial(_arrow, scale=scale, middles=middles), arrows)
    dense = ' class="dense"' if len(arrows) > 150 else ""
    return (
        f'<div class="chart"><svg width="84" height="{top}">{"".join(names)}</svg><div class="scroll" tabindex="0">'
        f'<svg height="{top}"{dense} role="img" aria-label="Timeline">'
        f"{''.join((*_idle_bands(scale), *_ticks(scale), *shapes, *hops))}</svg></div></div>"
    )


def _colour(lane: str, graphs: Sequence[str]) -> str:
    if lane == QUEUE:
        return "wait"
    return f"c{graphs.index(lane) % _COLOURS}" if lane in graphs else f"c{_COLOURS}"


def _idle_bands(scale: Scale) -> Iterator[str]:
    for start, end in scale.gaps():
        place = f'x="{scale(start):.5f}%" width="{scale(end) - scale(start):.5f}%" y="{_AXIS}" height="100%"'
        yield f'<rect class="idle" {place}><title>idle for {duration(end - start)}</title></rect>'


def _lanes(bars: Sequence[Bar], arrows: Iterable[Arrow], graphs: Sequence[str]) -> list[str]:
    used = Counter([*(bar.lane for bar in bars), *(lane for each in arrows for lane in (each.sender, each.to))])
    own = [lane for lane, _ in used.most_common() if lane not in (*graphs, SLOT, QUEUE, _OTHER)]
    rest = [_OTHER] if len(own) > _MAX_LANES or _OTHER in used else []
    declared = [lane for lane in graphs if lane != _OTHER]
    return [*filter(used.get, declared), *own[:_MAX_LANES], *rest, *filter(used.get, (SLOT, QUEUE))]


def _rows(bars: Iterable[Bar]) -> Iterator[int]:
    """Bars that overlap go below each other."""
    ends = [0.0] * _MAX_ROWS
    for bar in bars:
        row = next((at for at, end in enumerate(ends) if end <= bar.start), _MAX_ROWS - 1)
        ends[row] = max(ends[row], bar.end or bar.start)
        yield row


def _bar(bar: Bar, scale: Scale, y: int) -> str:
    x, lap = scale(bar.start), f", lap {bar.lap}" if bar.lap > 1 else ""
    took = "never ended" if bar.end is None else duration(bar.end - bar.start)
    title = f"<title>{text(bar.lane)}: {text(bar.label)}{lap}\n{text(bar.job)}\n{stamp(bar.start)}, {took}</title>"
    if bar.end is None:
        return f'<line class="open" x1="{x:.5f}%" x2="{x:.5f}%" y1="{y}" y2="{y + _ROW - 2}">{title}</line>'
    width, again = max(scale(bar.end) - x, 0.0002), " again" if lap else ""
    shape = (
        f'<rect class="bar{again}" x="{x:.5f}%" width="{width:.5f}%" y="{y}" height="{_ROW - 2}" rx="2">{title}</rect>'
    )
    label = f"{bar.label} ×{bar.lap}" if lap else bar.label
    name = one_line(bar.job if bar.lane in (SLOT, QUEUE) else label, 30)
    fits = " ".join(f"t{at}" for at, zoom in enumerate(ZOOMS) if width * zoom * _PIXELS / 100 > 6.5 * len(name) + 10)
    return shape + (f'<text class="name {fits}" x="{x:.5f}%" dx="6" y="{y + 13}">{text(name)}</text>' if fits else "")


def _arrow(arrow: Arrow, scale: Scale, middles: dict[str, int]) -> str:
    x = f"{scale(arrow.at):.5f}%"
    start, end = (middles.get(lane) or middles[_OTHER] for lane in (arrow.sender, arrow.to))
    title = f"<title>{text(arrow.sender)}→{text(arrow.to)} {text(arrow.label)}\n{stamp(arrow.at)}</title>"
    line = f'<line x1="{x}" x2="{x}" y1="{start}" y2="{end}"/>'
    return f'<g class="hop">{title}{line}<circle cx="{x}" cy="{end}" r="2.5"/></g>'


def _ticks(scale: Scale) -> Iterator[str]:
    for level, zoom in enumerate(ZOOMS):
        yield f'<g class="t{level}">'
        short = scale.time_at(100) - scale.time_at(0) < 600 * zoom
        for step in range(7 * zoom):
            x = 100 * step / 7 / zoom
            if abs(scale(scale.time_at(x)) - x) > 1e-6:  # inside an idle band
                continue
            label = time.strftime("%b %d %H:%M:%S" if short else "%b %d %H:%M", time.gmtime(scale.time_at(x)))
            yield f'<line class="rule" x1="{x:.5f}%" x2="{x:.5f}%" y1="4" y2="100%"/>'
            yield f'<text x="{x:.5f}%" dx="4" y="14">{label}</text>'
        yield "</g>"
