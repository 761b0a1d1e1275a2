import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import branches, make_events, without, write

import coffea_pu as pu

METHODS = {"puppi": pu.Puppi(), "gnn": pu.GNN(), "mine": pu.SoftKiller()}


@pytest.fixture(scope="module")
def output():
    return pu.PileupProcessor(METHODS, per_particle=True).fill(make_events("znunu", 150, 20))


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


def test_a_method_has_one_colour_in_every_figure(output, ax):
    seen = set()
    figures = {"met": pu.plots.distribution, "jet_mass_response": pu.plots.response, "jet_profile": pu.plots.profile}
    for name, draw in figures.items():
        for methods in (None, ["mine"]):
            ax.clear()
            artists = draw(output[name], ax, methods=methods)
            seen |= {(artist.get_label().partition(":")[0], artist.get_edgecolor()) for artist in artists}
    assert len(seen) == len({name for name, _ in seen}) == len({colour for _, colour in seen}) == 3


def test_the_figures_draw_what_the_histograms_hold(output, ax):
    scores = pu.Results(output).scores()["gnn"]
    [stairs] = pu.plots.distribution(output["met"], ax, methods=["gnn"])
    assert (stairs.get_data().values.sum(), "GeV" in ax.get_xlabel()) == (150, True)
    ax.clear()
    [line] = pu.plots.roc(output["roc"], ax, methods=["gnn"])
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(scores["auc"], abs=1e-5)
    [points] = pu.plots.resolution(output["met_response_vs_vertices"], ax, methods=["gnn"])
    assert points.lines[0].get_ydata()[0] == pytest.approx(scores["met_resolution"], rel=0.25)


def test_an_event_display_shows_each_kept_particle(events, ax):
    weights = pu.Puppi()(events)
    shown = sum(len(dots.get_offsets()) for dots in pu.plots.event_display(events, weights, ax, index=3))
    assert shown == np.sum((weights * events.particles.pt)[3] > 0.1)


def test_a_datasets_name_stays_text_and_plot_draws_again(sample, tmp_path):
    name = "../<script>alert(1)</script> $\\frac$ \x1b[2J 测"
    data = write(tmp_path / "data.root", without(branches(sample), "GenCands"))
    results = pu.run({name: [sample], "data": [data]}, tmp_path / "out", {"_$a$ <b>": pu.Puppi()}, progress=False)
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    for shown in (page, results._repr_html_()):
        assert not re.search("<script>|<b>", shown)
    assert "\x1b" not in str(results)
    assert not re.search(r'(src|href)="(?!data:)', page)
    figures = {path.relative_to(tmp_path / "out/figures").as_posix() for path in tmp_path.rglob("*.png")}
    assert {"1-script-alert-1-script-frac-2J/met_response.png", "2-data/met.png"} <= figures
    assert "2-data/met_response.png" not in figures

    for path in (tmp_path / "out/report.html", tmp_path / "out/figures/2-data/met.png"):
        path.unlink()
    assert pu.plot(tmp_path / "out").read_text() == page
    assert (tmp_path / "out/figures/2-data/met.png").exists()
