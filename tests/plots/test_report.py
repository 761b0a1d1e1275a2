import re
import shutil

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np
import pypdf
import pytest
from samples import as_data, branches, make_events, write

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


def test_no_two_curves_share_a_colour_and_equal_ones_show_through(events, ax):
    names = ["gnn", "GNN", "puppi", "truth", *"abcdefghijklmnop"]
    assert len(set(pu.plots.colours(names).values())) == len(names)
    twins = pu.PileupProcessor({"puppi": pu.Puppi(), "stored": pu.Puppi()}).fill(events)
    lower, upper = pu.plots.distribution(twins["met"], ax)
    assert lower.get_linestyle() == "-" != upper.get_linestyle()


def test_trends_tails_and_ratios_are_those_of_the_jets_themselves(ax):
    events = make_events("znunu", 150, 20)
    output = pu.PileupProcessor({"puppi": pu.Puppi(), "low": lambda e: 0.5 * pu.Puppi()(e)}).fill(events)
    truth = pu.from_arrays(ak.with_field(events.truth, pu.LV, "label"))
    true, jets = (pu.jets(each, method(each)) for each, method in ((truth, pu.CHS()), (events, pu.Puppi())))
    true = true[(true.pt > 20) & (abs(true.eta) < 2.5)]
    response = true.nearest(jets, threshold=0.35).pt / true.pt

    [points] = pu.plots.mean_response(output["jet_every"], ax, methods=["puppi"])
    x, y = points.lines[0].get_data()
    assert y[(x > 100) & (x < 250)] == pytest.approx(ak.mean(response[(true.pt > 100) & (true.pt < 250)]), abs=0.003)
    [points] = pu.plots.efficiency(output["jet_efficiency"], ax, methods=["low"])
    x, y = points.lines[0].get_data()
    assert (y[0] < 0.2, y[(x > 100) & (x < 200)] > 0.97) == (True, True)

    ax.clear()
    panel = ax.inset_axes((0, 0, 1, 0.2))
    full, half = (each.get_data() for each in pu.plots.tail(output["met"], ax, ratio=panel))
    met = pu.met(events, pu.Puppi.cms_no_lepton()(events)).pt
    assert full.values[:20] == pytest.approx([np.mean(met > edge) for edge in full.edges[:20]], abs=0.015)
    assert panel.containers[0].lines[0].get_ydata()[:5] == pytest.approx((half.values / full.values)[:5])
    assert (ax.get_yscale(), panel.get_ylabel()) == ("log", "/ puppi")


def test_a_bin_in_which_half_the_jets_are_lost_gives_no_resolution(output, ax):
    histogram = output["jet_every"][{"eta": sum}].copy().reset()
    response = np.random.default_rng(0).normal(1, 0.1, 200)
    histogram.fill("events", "gnn", "0.7", 25, response * (np.arange(200) % 2), weight=1)
    histogram.fill("events", "gnn", "0.7", 70, response, weight=1)
    [points] = pu.plots.resolution(histogram, ax)
    assert list(points.lines[0].get_ydata()) == [pytest.approx(0.1, abs=0.02)]


def test_under_twenty_events_give_no_resolution(ax):
    output = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi()}).fill(make_events("znunu", 18, 5))
    assert "met_bias" in pu.Results(output).scores()["gnn"]
    assert not re.search("resolution", str(pu.Results(output)))
    assert [each.get_label() for each in pu.plots.response(output["met_response"], ax)] == ["gnn", "puppi"]


def test_many_datasets_get_a_row_each_and_their_names_stay_text(sample, tmp_path):
    name = "../<script>alert(1)</script> $\\frac$ \x1b[2J 测"
    data = write(tmp_path / "data.root", as_data(branches(sample)))
    fileset = {name: [data], "Z/gamma*": [sample]} | {
        f"data {number}": [shutil.copy(data, tmp_path / f"{number}.root")] for number in range(3)
    }
    results = pu.run(fileset, tmp_path / "out", {"_$a$ <b>": pu.Puppi()}, report=False, progress=False)
    assert "met_resolution" in results.scores("Z/gamma*")["_$a$ <b>"]
    assert (str(results).count("MET bias"), str(results).count("data 2")) == (1, 1)
    assert "\x1b" not in str(results)

    page = pu.plot(tmp_path / "out", [name]).read_text()
    assert "&lt;script&gt;alert(1)" in page
    for shown in (page, results._repr_html_()):
        assert not re.search("<script>|<b>", shown)
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert page.count("<details><summary>data ") == 3
    [folder] = (tmp_path / "out/figures").iterdir()
    assert folder.name == "1-script-alert-1-script-frac-2J"
    drawn = {path.stem for path in folder.glob("*.png")}
    assert drawn == {path.stem for path in folder.glob("*.pdf")} >= {"met", "met_tail"}
    assert "met_response" not in drawn
    [figure], pages = (pypdf.PdfReader(path).pages for path in (folder / "met.pdf", tmp_path / "out/report.pdf"))
    assert re.search(r"Data, 1\d ver", figure.extract_text())
    assert len(pages) == 1 + len(drawn)
    with pytest.raises(pu.UserError, match="no dataset 'Z'"):
        pu.plot(tmp_path / "out", ["Z"])
