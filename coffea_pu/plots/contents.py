"""Which figures a dataset's histograms can give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import hist

from coffea_pu.physics.regions import ETA_SLICES, LABELS
from coffea_pu.plots import figures, particles, trends
from coffea_pu.scoring import scores

SECTIONS = MET, JETS, FORWARD, SUBSTRUCTURE, PARTICLES = ("MET", "Jets", "Forward jets", "Substructure", "Particles")
_MAPPED_METHODS = 2  # the weight distributions take two lines a method
_RATIO_ENTRIES = 40
_CENTRAL, _FORWARD = LABELS["central"], LABELS["forward"]
_LEADING, _HARD = "leading jet", "true $p_T$ > 30 GeV"


class Drawing(NamedTuple):
    section: str
    name: str
    draw: Callable[..., Any]
    """Takes `ax` and, if it has a ratio panel, `ratio`."""
    ratio: bool = False
    selection: str = ""


class _Contents:
    """Of an output that holds one dataset, at one jet radius."""

    def __init__(self, output: Mapping[str, Any], radius: str) -> None:
        self._output, self._radius = output, radius

    def filled(self, histogram: hist.Hist | None) -> list[hist.Hist]:
        methods = [] if histogram is None else histogram.axes["method"]
        picked = (scores.pick(histogram, method, None, self._radius) for method in methods)
        return [part for part in picked if part is not None and part.values().any()]

    def cut(self, name: str, **cuts: Any) -> hist.Hist | None:
        return self._output[name][cuts] if name in self._output else None

    def _draw(self, function: Callable[..., Any], histogram: hist.Hist, **options: Any) -> Callable[..., Any]:
        return partial(function, histogram, radius=float(self._radius), **options)

    def spectrum(
        self, section: str, name: str, function: Callable[..., Any] = figures.distribution, suffix: str = ""
    ) -> Iterator[Drawing]:
        histogram, reference = self._output.get(name), self._output["reference"].get(name)
        if filled := self.filled(histogram):
            several = len(filled) + len(self.filled(reference)) > 1
            ratio = several and max(map(scores.entries, filled)) >= _RATIO_ENTRIES
            yield Drawing(section, name + suffix, self._draw(function, histogram, reference=reference), ratio)

    def shape(self, section: str, name: str, selection: str, histogram: hist.Hist | None = None) -> Iterator[Drawing]:
        histogram, reference = self._output.get(name, histogram), self._output["reference"].get(name)
        if any(scores.enough(part, scores.MIN_MEDIAN_ENTRIES) for part in self.filled(histogram)):
            yield Drawing(section, name, self._draw(figures.response, histogram, reference=reference), False, selection)

    def trend(
        self,
        section: str,
        name: str,
        selection: str,
        function: Callable[..., Any],
        histogram: hist.Hist | None,
        **options: Any,
    ) -> Iterator[Drawing]:
        """If a method has enough entries in several bins."""
        filled = self.filled(histogram)
        full = (sum(scores.enough(part[number, :]) for number in range(part.axes[0].size)) for part in filled)
        if max(full, default=0) > 1:
            ratio = function is trends.resolution and len(filled) > 1
            yield Drawing(section, name, self._draw(function, histogram, **options), ratio, selection)

    def resolution(self, section: str, name: str, selection: str) -> Iterator[Drawing]:
        histogram, reference = self._output.get(name), self._output["reference"].get(name)
        name = name.replace("response", "resolution")
        yield from self.trend(section, name, selection, trends.resolution, histogram, reference=reference)

    def matching(self, section: str, region: str, selection: str) -> Iterator[Drawing]:
        for name in ("jet_efficiency", "jet_purity"):
            found = self.trend(section, f"{name}_{region}", selection, trends.efficiency, self.cut(name, region=region))
            for drawing in found:
                yield drawing._replace(draw=self._draw(trends.efficiency, self._output[name], region=region))


def of_met(output: Mapping[str, Any], radius: str) -> Iterator[Drawing]:
    contents, scored = _Contents(output, radius), r"true $p_T^\mathrm{miss}$ > 50 GeV"
    yield from contents.spectrum(MET, "met")
    for name in ("met", "met_error"):
        yield from contents.spectrum(MET, name, figures.tail, "_tail")
    for name in ("met_response", "met_along", "met_across"):
        yield from contents.shape(MET, name, scored)
    yield from contents.resolution(MET, "met_response_vs_vertices", scored)


def of_jets(output: Mapping[str, Any], radius: str) -> Iterator[Drawing]:
    contents, mean = _Contents(output, radius), trends.mean_response
    for name in ("jet_pt", "jet_eta", "jet_count"):
        yield from contents.spectrum(JETS, name)
    central, forward = (contents.cut("jet_every", eta=region) for region in ETA_SLICES.values())
    hard = contents.cut("jet_every", pt=scores.COUNTED_JETS)
    yield from contents.trend(JETS, "jet_mean_response_vs_pt", _CENTRAL, mean, central)
    yield from contents.trend(JETS, "jet_mean_response_vs_eta", _HARD, mean, hard)
    for against, histogram in (("pt", contents.cut("jet_every", eta=sum)), ("eta", hard)):
        for drawing in contents.trend(JETS, f"jet_every_vs_{against}", "", trends.every_jet, histogram):
            yield drawing._replace(
                draw=partial(trends.every_jet, output["jet_every"], against=against, radius=float(radius))
            )
    yield from contents.matching(JETS, "central", _CENTRAL)

    yield from contents.spectrum(FORWARD, "jet_forward_pt")
    shape = contents.cut("jet_every", pt=scores.COUNTED_JETS, eta=ETA_SLICES["forward"])
    yield from contents.shape(FORWARD, "jet_forward_response", f"{_FORWARD}, {_HARD}", shape)
    yield from contents.trend(FORWARD, "jet_forward_mean_response_vs_pt", _FORWARD, mean, forward)
    yield from contents.trend(FORWARD, "jet_forward_resolution_vs_pt", _FORWARD, trends.resolution, forward)
    yield from contents.matching(FORWARD, "forward", _FORWARD)

    for name in ("jet_mass", "jet_msoftdrop", "jet_tau21", "jet_tau32"):
        yield from contents.spectrum(SUBSTRUCTURE, name)
    for section, name in ((JETS, "jet_pt_response"), (SUBSTRUCTURE, "jet_mass_response")):
        yield from contents.shape(section, name, _LEADING)
        for variable in ("vertices", "pt", "eta"):
            yield from contents.resolution(section, f"{name}_vs_{variable}", _LEADING)

    for origin in ("LV", "PU"):
        if contents.filled(contents.cut("jet_profile", origin=origin)):
            options = {"origin": origin, "reference": output["reference"].get("jet_profile"), "radius": float(radius)}
            yield Drawing(
                PARTICLES, f"jet_profile_{origin}", partial(particles.profile, output["jet_profile"], **options)
            )


def of_particles(output: Mapping[str, Any], methods: Sequence[str]) -> Iterator[Drawing]:
    contents = _Contents(output, "")
    if contents.filled(output.get("roc")):
        yield Drawing(PARTICLES, "roc", partial(particles.roc, output["roc"]))
    if contents.filled(output.get("weight_vs_pt")):
        shown = methods[:_MAPPED_METHODS]
        yield Drawing(PARTICLES, "weights", partial(particles.weights, output["weight_vs_pt"], methods=shown))
        for name in ("weight_vs_pt", "weight_vs_puppi"):
            yield Drawing(PARTICLES, name, partial(particles.weight_map, output[name], method=methods[0]))
