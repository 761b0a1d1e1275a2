"""Every public name describes its parameters, and has an example that runs."""

import doctest
import inspect
import re
import shutil
import warnings

import awkward as ak
import matplotlib.pyplot as plt
import pytest
import torch

import coffea_pu as pu

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (pu, pu.plots, pu.extend)
    for name in module.__all__
    if callable(getattr(module, name))
}


@pytest.fixture(scope="module")
def names(sample):
    events = pu.read(sample)
    output = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi()}, per_particle=True).fill(events)
    return {"pu": pu, "ak": ak, "torch": torch, "events": events, "output": output, "__name__": __name__}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_parameters_are_described(name):
    thing = PUBLIC[name]
    if not (inspect.isclass(thing) and issubclass(thing, (Exception, pu.MiniAODSchema))):
        described = re.findall(r"\w+", " ".join(re.findall(r"^ +([\w, ]+): ", inspect.getdoc(thing), re.MULTILINE)))
        assert set(inspect.signature(thing).parameters) <= set(described)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, names, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample, "znunu.root")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), dict(names), name, None, None)
    assert test.examples
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="coffea")  # its schema lists the collections that a file lacks
        doctest.DebugRunner(optionflags=doctest.ELLIPSIS).run(test)
    plt.close("all")
