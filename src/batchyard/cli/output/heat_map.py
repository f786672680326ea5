"""Draws the nodes of all pools as tiles. Each kind of tile has its own sign, so the map works without colour."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from batchyard.cli.output.text import one_line
from batchyard.client.node_map import PoolMap

_WIDEST_LABEL = 14


class _Tile(NamedTuple):
    """One kind of tile. `states` are the keys of `PoolMap.nodes` that it stands for."""

    sign: str
    style: str
    label: str
    states: tuple[str, ...]


_FAILED = _Tile("X", "bold red", "failed", ("unusable", "starttaskfailed"))
_OTHER = _Tile("?", "yellow", "other", ())
_STARTING = ("creating", "starting", "waitingforstarttask", "rebooting", "reimaging", "upgradingos")
_TILES = (
    _FAILED,
    _Tile("▇", "green", "full", ("full",)),
    _Tile("▅", "green", "over half", ("most",)),
    _Tile("▃", "cyan", "up to half", ("half",)),
    _Tile("▁", "cyan", "up to a quarter", ("quarter",)),
    _Tile("·", "", "idle", ("idle",)),
    _Tile("+", "yellow", "starting", _STARTING),
    _Tile("e", "magenta", "evicted", ("preempted",)),
    _Tile("<", "blue", "leaving", ("leavingpool",)),
    _OTHER,
)
_TILE_BY_STATE = {state: tile for tile in _TILES for state in tile.states}


class _Band(NamedTuple):
    """The nodes that are drawn beside one label."""

    label: str
    nodes: Counter[_Tile]


def heat_map(pools: Sequence[PoolMap], width: int, height: int) -> list[Text]:
    """Returns the map and its legend in at most `height` lines, or nothing if no pool has nodes.

    If there is no room for a tile for each node, each tile stands for several. That number is the scale. The map then
    takes only two thirds of the rows, to leave room for what follows it.
    """
    bands = [_band(pool) for pool in pools if pool.nodes]
    if not bands:
        return []
    totals: Counter[_Tile] = sum((band.nodes for band in bands), Counter())
    # The scale is not known yet, so the legend is measured with the largest scale that it could name.
    longest_legend = _legend(totals, totals.total(), width)
    rows = max(height - len(longest_legend), 1)
    bands = _fit_into_rows(bands, rows)
    label_width = min(max(len(band.label) for band in bands), _WIDEST_LABEL)
    # At the largest scale a band has one tile of each kind. Those must fit in one row, or the loop below would not end.
    columns = max(width - label_width - 1, len(_TILES))

    scale = 1
    if _rows_needed(bands, scale, columns) > rows:
        rows = max(rows * 2 // 3, len(bands))
        while _rows_needed(bands, scale, columns) > rows:
            # Steps of a tenth reach a large scale quickly, and overshoot it by little.
            scale += max(scale // 10, 1)

    lines = []
    for band in bands:
        lines += _draw_band(band, scale, columns, label_width)
    return lines + _legend(totals, scale, width)


def _draw_band(band: _Band, scale: int, columns: int, label_width: int) -> list[Text]:
    """Returns a band's rows of tiles, with its label before the first."""
    tiles = _tiles(band, scale)
    lines = []
    for start in range(0, len(tiles), columns):
        line = Text(_shortened(band.label, label_width) if start == 0 else "")
        line.pad_right(label_width + 1 - len(line))
        # Tiles of one kind lie side by side, so counting them keeps their order.
        for tile, count in Counter(tiles[start : start + columns]).items():
            line.append(tile.sign * count, tile.style)
        lines.append(line)
    return lines


def _band(pool: PoolMap) -> _Band:
    nodes: Counter[_Tile] = Counter()
    for state, count in pool.nodes.items():
        nodes[_TILE_BY_STATE.get(state, _OTHER)] += count
    return _Band(one_line(pool.name), nodes)


def _fit_into_rows(bands: list[_Band], rows: int) -> list[_Band]:
    """Joins pools into one last band if there are more pools than rows.

    The pools with the most failed nodes keep a band of their own, and after them the largest.
    """
    if len(bands) <= rows:
        return bands
    by_interest = sorted(bands, key=lambda band: (band.nodes[_FAILED], band.nodes.total()), reverse=True)
    # The bands get two thirds of the rows, as a scaled map does in `heat_map`. One of those is for the joined band.
    kept = by_interest[: max(rows * 2 // 3 - 1, 0)]
    rest = by_interest[len(kept) :]
    joined = _Band(f"{len(rest):,} more", sum((band.nodes for band in rest), Counter()))
    return [*sorted(kept, key=lambda band: band.label), joined]


def _shortened(label: str, width: int) -> str:
    """Cuts the middle out of a long name, since the two pools of a roll differ only at the end."""
    if len(label) <= width:
        return label
    tail = width // 3
    return f"{label[: width - tail - 1]}…{label[-tail:]}"


def _tiles(band: _Band, scale: int) -> list[_Tile]:
    """Lays out a band. Each count is rounded up, so that a single failed node shows at any scale."""
    return [tile for tile in _TILES for _ in range(math.ceil(band.nodes[tile] / scale))]


def _rows_needed(bands: Sequence[_Band], scale: int, columns: int) -> int:
    return sum(math.ceil(len(_tiles(band, scale)) / columns) for band in bands)


def _legend(totals: Counter[_Tile], scale: int, width: int) -> list[Text]:
    entries = [
        Text.assemble((tile.sign, tile.style), f" {totals[tile]:,} {tile.label}") for tile in _TILES if totals[tile]
    ]
    if scale > 1:
        entries.append(Text(f"(a tile is up to {scale:,} nodes)"))
    lines = [entries[0]]
    for entry in entries[1:]:
        if len(lines[-1]) + 2 + len(entry) <= width:
            lines[-1] = Text("  ").join([lines[-1], entry])
        else:
            lines.append(entry)
    return lines
