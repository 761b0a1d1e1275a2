"""NanoEvents on dask-awkward, which needs an older dask than the default environment has: `make test-images`."""

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, DelphesSchema, NanoAODSchema, NanoEventsFactory, PFNanoAODSchema
from samples import branches, nanoaod_of, with_value, write

import coffea_pu as pu

dak = pytest.importorskip("dask_awkward", reason="needs dask-awkward: run make test-images")
import dask  # noqa: E402
from coffea.dataset_tools import apply_to_fileset  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::coffea")  # its schema lists the collections that a file lacks
METHODS = {"gnn": pu.GNN(), "puppi": pu.Puppi()}
STEPS = {"object_path": "Events", "steps": [[0, 15], [15, 16], [16, 40]]}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def nano(path, schema, mode, tree="Events"):
    files = {str(path): STEPS if mode == "dask" and tree == "Events" else tree}
    return NanoEventsFactory.from_root(files, schemaclass=schema, mode=mode, metadata={"dataset": "z"}).events()


def applied(job, path, schema, steps=STEPS, **options):
    graph = apply_to_fileset(job, {"z": {"files": {str(path): steps}}}, schemaclass=schema, **options)
    return dask.compute(graph)[0]["z"]


def assert_same(found, expected):
    names = [name for name, value in expected.items() if isinstance(value, hist.Hist)]
    assert len(names) > 4
    assert [name for name in names if not np.allclose(found[name].values(), expected[name].values())] == []
    assert (found["cutflow"], found["sumw"]) == (expected["cutflow"], pytest.approx(expected["sumw"]))


@pytest.mark.parametrize("schema", [BaseSchema, PFNanoAODSchema])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"selection": {"late": lambda nano: nano.event > 16, "none": None}, "weight": lambda nano: nano.event / 2},
        {"selection": lambda nano: nano.event % 2 == 0, "weight": lambda nano: 3.0},
    ],
)
def test_apply_to_fileset_gives_what_the_runner_gives(sample, schema, options):
    job = pu.PileupProcessor(METHODS, **options)
    assert_same(applied(job, sample, schema), job.process(nano(sample, schema, "virtual")))


def test_a_partition_knows_its_file_and_reads_only_the_branches_it_needs(sample, tmp_path):
    columns = branches(sample) | {"genWeight": np.full(40, 2.0), "other": np.ones(40)}
    with uproot.update(path := write(tmp_path / "skim.root", columns)) as file:
        file.mktree("Runs", {"genEventSumw": "f8"}).extend({"genEventSumw": [400.0]})
    job = pu.PileupProcessor({"chs": pu.CHS()})
    for steps in (STEPS, "Events"):
        assert applied(job, path, BaseSchema, steps)["generator_sumw"] == {"z": pytest.approx(400)}
    [read] = dak.report_necessary_columns(pu.CHS()(nano(path, BaseSchema, "dask"))).values()
    assert "PFCands_pt" in read
    assert "other" not in read
    path = write(tmp_path / "negative.root", columns | {"PFCands_pt": with_value(columns["PFCands_pt"], 33, 0, -1)})
    with pytest.raises(pu.InputError, match=r"negative\.root, entry 33"):
        applied(job, path, BaseSchema)


@pytest.mark.parametrize("schema", [BaseSchema, PFNanoAODSchema])
def test_weights_jets_and_met_of_lazy_events_are_lazy_and_the_same(sample, schema):
    def analysis(nano):
        events = pu.from_nanoevents(nano[nano.event > 3], tracker_eta=2.5)
        events = events[events.n_vertices > 12]
        weights = pu.GNN()(events)
        jets = pu.jets(events, weights, radius=0.4, min_pt=20)
        others = pu.Puppi()(nano), events.particles.pt, events.truth.eta
        return weights, jets[jets.pt > 30].mass, pu.met(events, weights=weights).pt, *others

    lazy = analysis(nano(sample, schema, "dask"))
    assert all(isinstance(each, dak.Array) for each in lazy)
    for found, expected in zip(dask.compute(*lazy), analysis(nano(sample, schema, "virtual")), strict=True):
        assert len(expected) > 10
        assert ak.almost_equal(found, expected, atol=1e-5, check_parameters=False)
    events = pu.from_nanoevents(nano(sample, schema, "dask"))
    assert len(events) == len(events.compute()) == 40
    with pytest.raises(pu.UserError, match="Compute them first"):
        pu.to_pyg(events)


@pytest.mark.parametrize(
    ("name", "schema", "tree"),
    [
        ("pfnano", PFNanoAODSchema, "Events"),
        ("delphes_cms_eflow_pu60", DelphesSchema, "Delphes"),
        ("miniaod_ul_mc_1", pu.MiniAODSchema, "Events"),
    ],
)
def test_the_real_files_run_on_dask_awkward(real, name, schema, tree):
    job, path = pu.PileupProcessor(METHODS), real / f"{name}.root"
    options = {"uproot_options": schema.uproot_options} if schema is pu.MiniAODSchema else {}
    expected = job.fill(pu.read(path), "z")
    expected["cutflow"]["z"]["selected"] = expected["cutflow"]["z"]["all"]
    assert_same(applied(job, path, schema, tree, **options), expected)


@pytest.mark.parametrize("steps", [{"files": STEPS}, {"files": "Events", "steps_per_file": 3}])
def test_attach_stays_lazy_and_follows_a_mask(sample, tmp_path, steps):
    path = write(tmp_path / "nano.root", nanoaod_of(pu.read(sample)[::-1]))
    pu.write_weights(sample, tmp_path / "friends", align=path, progress=False)
    options = dict(steps)
    lazy = NanoEventsFactory.from_root(
        {str(path): options.pop("files")}, schemaclass=NanoAODSchema, mode="dask", **options
    )
    found = []
    for events in (lazy.events(), nano(path, NanoAODSchema, "virtual")):
        events = pu.attach(events[events.event % 3 > 0], tmp_path / "friends")
        found.append([events.gnnJet.nearest(events.Jet).pt, events.gnnMET.px, events.event])
    assert all(isinstance(each, dak.Array) for each in found[0])
    assert [each.tolist() for each in dask.compute(*found[0])] == [each.tolist() for each in found[1]]


def test_another_vertex_leads_lazily_too(real):
    def weights(mode):
        events = NanoEventsFactory.from_root(
            {str(real / "pfnano.root"): "Events"}, schemaclass=BaseSchema, mode=mode
        ).events()
        record = pu.from_nanoevents(events).with_vertex(ak.firsts(events.OtherPV_z) - events.PV_z)
        return pu.Puppi()(record[events.PV_npvsGood > 15])

    assert len(weights("eager")) > 0
    assert ak.array_equal(weights("dask").compute(), weights("eager"))
