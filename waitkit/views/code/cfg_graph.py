"""A scene as a control-flow graph. `graphviz` writes it; the Graphviz inside pygraphviz lays it out and draws it."""

import os
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any

import graphviz
import pygraphviz

from waitkit.program.cfg import Loop
from waitkit.support import files
from waitkit.support.errors import unknown
from waitkit.support.text import and_more
from waitkit.views import browser, colours
from waitkit.views.code import arrows, collapse, words
from waitkit.views.code import cfg_labels as labels
from waitkit.views.code.arrows import Box, End
from waitkit.views.code.cfg_labels import Key
from waitkit.views.code.scene import Focus, Scene, Site, key_of
from waitkit.views.html import fragment

FORMATS = ("svg", "png", "pdf", "dot")
MAX_ROWS = 110

# dot's time grows steeply with blocks and edges, and cannot be interrupted, so no argument lifts these.
MAX_BLOCKS = 250
_MAX_EDGES = 500
_MAX_RANKS_CROSSED = 2500  # by all edges together; dot makes a node wherever an edge crosses a rank
ROWS_PER_BLOCK = 4

_TALL = 8  # rows
_DPI = 144
_MAX_PIXELS = 16_000  # along either side; cairo stops at 32,767
_POINTS_PER_INCH = 72

Edge = tuple[int, int]


class Graph:
    """A CFG that is laid out. In a notebook it shows itself, and pans, zooms and searches."""

    def __init__(self, title: str, source: str, sites: Collection[Site] = ()) -> None:
        self.title = title
        self.sites = sites  # the rows that it shows
        self.source = source  # DOT with its positions, from which any Graphviz draws the same picture

    @cached_property
    def svg(self) -> str:
        document = self.render("svg").decode()
        return document[document.index("<svg") :]

    def render(self, format: str) -> bytes:
        if format not in FORMATS:
            raise unknown("picture format", format, FORMATS)
        if format == "dot":
            return self.source.encode()
        graph = pygraphviz.AGraph(string=self.source)
        if format == "png":
            longest = max(map(float, graph.graph_attr["bb"].split(",")))
            graph.graph_attr["dpi"] = min(_DPI, _MAX_PIXELS * _POINTS_PER_INCH / longest)
        return bytes(graph.draw(format=format, prog="nop2"))

    def save(self, path: files.FilePath) -> None:
        """Write SVG, PNG, PDF or DOT, as the name ends."""
        files.write(path, self.render(format_of(path)))

    def _repr_html_(self) -> str:
        return fragment("graph.html", "viewer", self.svg, browser.source("graph_viewer.js"))

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Graph of {self.title}>"


def format_of(path: files.FilePath) -> str:
    ending = os.path.splitext(path)[1][1:].lower()
    if ending not in (*FORMATS, "gv"):
        raise unknown("picture format", ending, FORMATS).at(os.fspath(path))
    return "dot" if ending == "gv" else ending


@cache
def _load_fonts() -> None:
    """The fontconfig in pygraphviz's wheel is older than most systems' settings, and says so when it first loads."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)
        pygraphviz.AGraph(string="graph { a }").layout("dot")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def draw(scene: Scene, focus: Focus, max_rows: int = MAX_ROWS) -> Graph:
    _load_fonts()
    drawing = _Drawing(scene, focus, max_rows)
    graph = pygraphviz.AGraph(string=drawing.unplaced().source)
    graph.layout("dot")
    drawing.add_arrows(graph)
    graph.graph_attr["layout"] = "nop2"
    return Graph(scene.heading.title, graph.string(), drawing.sites)


def _box(node: Any) -> Box:
    x, y = map(float, node.attr["pos"].split(","))
    width, height = (float(node.attr[name]) * _POINTS_PER_INCH / 2 for name in ("width", "height"))
    return Box(x - width, y - height, x + width, y + height)


class _Drawing:
    def __init__(self, scene: Scene, focus: Focus, max_rows: int) -> None:
        self._scene = scene
        self._flow = scene.function.flow
        self._focus = focus
        self._shown = collapse.fold(scene, focus, max(1, min(max_rows // ROWS_PER_BLOCK, MAX_BLOCKS)), max_rows)
        self._worst_stall = max((part.stall for stretches in self._shown.values() for part in stretches), default=0.0)
        self._pending_counters: set[str] = set()  # those that an edge has been labelled with
        self._depths = dict(self._row_depths())
        self.sites = set(self._depths)
        hazards = [hazard for hazard in scene.hazards if hazard.site in self._depths]
        self._hazard_edges = {edge for hazard in hazards for edge in pairwise(hazard.blocks)}
        edges = dict.fromkeys((a, b) for a in self._shown for b in self._flow.successors[a] if b in self._shown)
        self._edges = self._affordable(list(edges))

    def _affordable(self, edges: list[Edge]) -> list[Edge]:
        """The edges that dot lays out in good time: those of hazards, and then the shortest."""
        order = self._flow.rank
        forwards = {edge: sorted(edge, key=lambda block: (order.get(block, -1), block)) for edge in edges}
        ranks = dict.fromkeys(self._shown, 0)
        for tail, head in sorted(forwards.values(), key=lambda ends: (order.get(ends[0], -1), ends[0])):
            ranks[head] = max(ranks[head], ranks[tail] + (tail != head))
        crossed = {edge: ranks[head] - ranks[tail] for edge, (tail, head) in forwards.items()}
        ranked = sorted(edges, key=lambda edge: (edge not in self._hazard_edges, crossed[edge]))[:_MAX_EDGES]
        totals = accumulate(crossed[edge] for edge in ranked)
        kept = {edge for edge, total in zip(ranked, totals, strict=True) if total <= _MAX_RANKS_CROSSED}
        return [edge for edge in edges if edge in kept]

    def _row_depths(self) -> Iterator[tuple[Site, float]]:
        """How far down its block each visible row stands, as a share of the block's height."""
        for block, stretches in self._shown.items():
            above = labels.HEADER_HEIGHT + 1
            total = above + sum(map(labels.height, stretches)) + 1
            for stretch in stretches:
                if not stretch.is_fold:
                    yield (block, stretch.position), (above + labels.height(stretch) / 2) / total
                above += labels.height(stretch)

    def unplaced(self) -> Any:
        font = {"fontname": labels.MONO, "fontsize": str(labels.SIZE)}
        room = arrows.ROOM / _POINTS_PER_INCH
        graph = graphviz.Digraph(
            "cfg",
            graph_attr=font | {"labelloc": "t", "labeljust": "l", "nodesep": f"{room + 0.1:.2f}", "ranksep": "0.3"},
            node_attr=font | {"shape": "plain"},
            edge_attr=font | {"color": colours.BARRIER, "arrowsize": "0.7"},
        )
        graph.attr(pad=f"{room + 0.05:.2f},0.2", bgcolor=colours.PAPER, nslimit="20")
        self._add_blocks(graph)
        for edge in self._edges:
            self._add_edge(graph, edge)
        self._add_stubs(graph)
        graph.attr(label=f"<{self._caption() if self._focus.is_linked else self._heading()}>")
        return graph

    def _add_blocks(self, graph: Any) -> None:
        """A loop is a cluster if a block of its own is shown, which bounds the nesting."""
        loop_of = self._flow.loop_of
        clusters = {loop_of[block]: self._cluster(loop_of[block]) for block in self._shown if block in loop_of}
        changes = (words.stall_change(part.stall_change) for stretches in self._shown.values() for part in stretches)
        widths = labels.NARROW if self._focus.is_linked else labels.WIDE
        look = labels.Look(
            self._focus.marked, self._names(), self._worst_stall, max(map(len, changes), default=0), widths
        )
        for block, stretches in self._shown.items():
            label = labels.block(self._scene, block, stretches, look)
            (clusters[loop_of[block]] if block in loop_of else graph).node(f"b{block}", f"<{label}>")
        for loop in sorted(clusters, key=lambda loop: -loop.depth):
            outer = loop.parent
            while outer and outer not in clusters:
                outer = outer.parent
            (clusters[outer] if outer else graph).subgraph(clusters[loop])

    def _names(self) -> dict[Site, str]:
        """graph_viewer.js steps through the rows named `stop`, and the explorer links those named `row`."""
        if self._focus.is_linked:
            return {site: f"row-{key_of(site)}" for site in self.sites}
        names = {site: f"stop-{key_of(site)}" for site in self._scene.stops(self.sites)}
        return names | ({self._focus.marked: "stop-focus"} if self._focus.marked else {})

    def _cluster(self, loop: Loop) -> Any:
        name = words.clipped(self._scene.function.blocks[loop.header].name, 40)
        look = {
            "label": f"<{labels.text(f'loop {name}', colours.MUTED, 'b')}>",
            "style": "rounded,filled",
            "color": colours.RULE,
            "fillcolor": colours.LOOP if loop.depth % 2 else "#FAFBFC",
            "margin": "22",
            "labeljust": "r",
        }
        return graphviz.Digraph(f"cluster_{loop.header}", graph_attr=look)

    def _add_edge(self, graph: Any, edge: Edge) -> None:
        look = {"color": colours.HAZARD, "penwidth": "2.2"} if edge in self._hazard_edges else {}
        tail, head = edge
        if tail == head:
            look["dir"] = "back"  # so that it points up
        elif self._flow.rank.get(head, 0) < self._flow.rank.get(tail, 0):
            # Left to itself, dot may break a cycle elsewhere and put a loop's header below its latch.
            tail, head, look["dir"] = head, tail, "back"
        else:
            # Heavy edges stay straight, which stacks the tall blocks and keeps the picture narrow.
            weight = 2 + (len(self._shown[tail]) + len(self._shown[head])) // 3
            look["weight"] = str(weight)
            if len(self._shown[tail]) > _TALL:
                look["tailport"] = "s"  # or the edge leaves through the side, across the arrows
        graph.edge(f"b{tail}", f"b{head}", self._pending(edge), **look)

    def _add_stubs(self, graph: Any) -> None:
        """Name the neighbours that have no edge here, so that no block looks like an entry or an exit."""
        drawn, blocks = set(self._edges), self._scene.function.blocks
        for block in self._shown:
            before = [other for other in self._flow.predecessors[block] if (other, block) not in drawn]
            after = [other for other in self._flow.successors[block] if (block, other) not in drawn]
            for word, others in (("from", before), ("to", after)):
                if names := [words.clipped(blocks[other].name, 24) for other in dict.fromkeys(others)]:
                    listed = and_more(names, 2 if len(names) == 2 else 1)
                    graph.node(f"{word}{block}", f"<{labels.text(f'{word} {listed}', colours.MUTED, 'i', 8)}>")
                    ends = (f"from{block}", f"b{block}") if word == "from" else (f"b{block}", f"to{block}")
                    edge = (others[0], block) if word == "from" else (block, others[0])
                    label = self._pending(edge) if len(names) == 1 else None
                    graph.edge(*ends, label, style="dashed", color=colours.MUTED)

    def _pending(self, edge: Edge) -> str | None:
        levels = self._scene.pending.get(edge, ())
        self._pending_counters.update(name for name, _ in levels)
        return f"<{labels.pending(levels)}>" if levels else None

    def _caption(self) -> str:
        """For a graph beside a listing, which has the legend."""
        return labels.text(collapse.left_out(self._scene, self._shown), colours.MUTED)

    def _heading(self) -> str:
        changes, counters = collapse.legend_of(self._shown)
        pending = self._pending_counters
        keys = [Key("↳", colours.INK, "producer to wait (← its line)")] if any(self._links()) else []
        keys += [Key("■", colours.INK, "on an edge: most operations in flight")] if pending else []
        keys += [Key("━", colours.HAZARD, "path of a hazard")] if "missing" in changes else []
        keys += [Key("■", labels.heat(1), words.STALL)] if self._worst_stall else []
        if collapse.has_stall_changes(self._shown):
            keys.append(Key("±", colours.INK, "change in stall"))
        if self._focus.marked and self._scene.row(self._focus.marked).line:
            keys.append(Key("■", labels.FOCUS, "the line asked for"))
        heading = self._scene.heading
        details = " · ".join(filter(None, (heading.details, collapse.left_out(self._scene, self._shown))))
        return labels.heading(heading._replace(details=details), self._scene, changes, counters | pending, keys)

    def _links(self) -> Iterator[tuple[Site, Site, str]]:
        """Each visible producer with its wait, and the arrow's colour."""
        for site in self._depths:
            if (wait := self._scene.row(site).wait) and wait.change != "deleted":
                for count in wait.counts:
                    if (producer := self._scene.producer_of(count)) and producer in self._depths:
                        is_missing = wait.change == "missing"
                        yield producer, site, colours.HAZARD if is_missing else colours.of_counter(count.counter)

    def add_arrows(self, graph: Any) -> None:
        boxes = {str(node): _box(node) for node in graph.nodes()}
        router = arrows.Router([*boxes.values(), *_label_boxes(graph), *_cluster_labels(graph)])

        def end(site: Site) -> End:
            box = boxes[f"b{site[0]}"]
            return End(box, box.top - self._depths[site] * (box.top - box.bottom))

        # Hazards must find a lane, and short arrows belong inside long ones.
        links = sorted(
            self._links(), key=lambda link: (link[2] != colours.HAZARD, abs(end(link[0]).y - end(link[1]).y))
        )
        for number, (producer, wait, colour) in enumerate(links):
            if spline := router.route(end(producer), end(wait)):
                look = {"color": colour, "arrowsize": 0.5, "penwidth": 1.8 if colour == colours.HAZARD else 1.1}
                graph.add_edge(f"b{producer[0]}", f"b{wait[0]}", f"arrow{number}", pos=spline, **look)


def _label_boxes(graph: Any) -> Iterator[Box]:
    for edge in graph.edges():
        if edge.attr.get("lp"):
            x, y = map(float, edge.attr["lp"].split(","))
            half_height = 7 * edge.attr["label"].count("■")
            yield Box(x - 40, y - half_height, x + 40, y + half_height)


def _cluster_labels(graph: Any) -> Iterator[Box]:
    clusters = graph.subgraphs()
    for cluster in clusters:
        clusters += cluster.subgraphs()
        x, y = map(float, cluster.graph_attr["lp"].split(","))
        half_width = float(cluster.graph_attr["lwidth"]) * _POINTS_PER_INCH / 2
        yield Box(x - half_width, y - 6, x + half_width, y + 6)
