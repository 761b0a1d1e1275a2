import copy
import pickle
from functools import partial

import hist
import numpy as np
import pytest
from coffea.processor import accumulate
from samples import make_events

import coffea_pu as pu
from coffea_pu.jobs.sinks.packing import Sum, pack, unpack_form
from coffea_pu.scoring.sums import Sparse, as_kept, narrowed


def through_packing(outputs):
    """As in a job: each form is sent once, and the first two outputs are joined as a file's are."""
    forms, file, total = {}, Sum(), Sum()
    for number, output in enumerate(outputs):
        packed = pack(output, forms)
        if packed.form:
            forms[packed.digest] = unpack_form(packed.form)
        (file if number < 2 else total).add(packed.data)
        if number == 1:
            total.add(file.packed())
    return total.output(forms.__getitem__)


def output(dataset, seed):
    rng = np.random.default_rng(seed)
    x, weight = rng.normal(size=50), rng.integers(-2, 5, 50) / 4
    datasets = hist.axis.StrCategory([], name="dataset", growth=True)
    methods = hist.axis.StrCategory([], name="method", growth=True)
    steps = hist.axis.Variable([-1, 0, 0.5], underflow=False)
    flags = hist.axis.Boolean(name="flag"), hist.axis.StrCategory(["a", "b"]), hist.axis.Integer(0, 3, label="n")
    weighted = partial(hist.Hist, storage="weight")
    return {
        "weighted": weighted(datasets, methods, steps).fill(dataset, "abc"[seed % 3], x, weight=weight),
        "inside": {dataset: weighted(*flags).fill(x > 0, "c", seed), "none": {}},
        "plain": weighted(hist.axis.Regular(7, -0.3, 1.1, name="x"), datasets).fill(x, dataset),
        "counts": {dataset: {"all": 50, 2.5: 0.5}},
        "parts": [{"is_data": None, "rows": x[:6].reshape(3, 2).astype(np.float32)}],
    }


def test_packed_outputs_add_up_as_coffea_adds_them():
    outputs = [output(dataset, seed) for seed, dataset in enumerate(["Z/gamma*", "Z/gamma*", "b", "Z/gamma*", "c"])]
    found, expected = through_packing(outputs), accumulate(outputs)
    np.testing.assert_equal(found.pop("parts"), expected.pop("parts"))
    assert found == expected


def test_a_sum_stays_sparse_until_it_is_looked_at_and_then_acts_as_a_dict():
    def total():
        return through_packing([{"h": output(dataset, 0)["plain"]} for dataset in "ab"])

    lazy, expected = total(), total()["h"]
    narrowed(lazy, "a")
    assert isinstance(as_kept(lazy)["h"], Sparse)
    lazy["h"].view(flow=True)[...] *= 2
    assert lazy["h"] == 2 * expected
    ways = [dict, copy.deepcopy, lambda x: x | {}, lambda x: {**x}, lambda x: pickle.loads(pickle.dumps(x))]
    assert [way(total())["h"] == expected for way in ways] == [True] * 5
    assert [total().get("h"), total().pop("h"), *total().values()] == [expected] * 3
    assert accumulate([total(), {"h": expected}, total()])["h"] == expected + expected + expected


@pytest.mark.parametrize("packed", [False, True])
def test_narrowing_takes_one_dataset_by_its_exact_name_or_the_sum(packed):
    outputs = [output("Z*", 0), output("Zb", 0), output("Zb", 3)]
    total = through_packing(outputs) if packed else accumulate(outputs)
    for name in ("weighted", "plain"):
        assert narrowed(total, "Z*")[name] == outputs[0][name]
        assert narrowed(total, None)[name][{"dataset": 0}] == accumulate(outputs)[name][{"dataset": sum}]
        assert narrowed(total, "other")[name].axes["dataset"].size == 0


def test_a_chunk_sends_under_100_kb_and_its_axes_only_once():
    filled = pu.PileupProcessor({"puppi": pu.Puppi(), "chs": pu.CHS()}).fill(make_events("znunu", 100, 20))
    first = pack(filled)
    assert len(first.data) + len(first.form) < 100_000
    assert pack(filled, {first.digest}) == first._replace(form=b"")
    assert through_packing([filled, filled]) == accumulate([filled, filled])
