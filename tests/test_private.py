"""Other libraries' private attributes are used in one file, which says when one is gone."""

import ast
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import awkward as ak
import pytest
from coffea.nanoevents import BaseSchema, NanoEventsFactory

import coffea_pu as pu
from coffea_pu import private

NAMED_TUPLE = {"_replace", "_asdict", "_make"}
USES = {
    "coffea": private.factory_parts,
    "uproot": lambda bare: private.link_subfields(SimpleNamespace(all_fields=[bare])),
    "hist": private.to_uhi,
    "numba": private.forget_cached_code,
    "distributed": lambda bare: private.apply_worker_spec(bare).send(None),
}


@pytest.mark.parametrize("library", USES)
def test_a_lost_attribute_names_the_library_and_its_version_and_blames_no_input(library):
    with pytest.raises(private.LibraryChanged) as error:
        USES[library](object())
    assert str(error.value).startswith(f"{library} {metadata.version(library)} has no ")
    assert not isinstance(error.value, pu.InputError)


def test_events_without_a_factory_are_told_from_a_coffea_that_keeps_it_elsewhere(sample, monkeypatch):
    nano = NanoEventsFactory.from_root({str(sample): "Events"}, schemaclass=BaseSchema, mode="virtual").events()
    assert private.factory_parts(private.events_factory(nano)).reads_on_demand
    assert private.events_factory(ak.Array([1])) is None
    monkeypatch.setattr(private, "_FACTORY_KEY", "@renamed")
    with pytest.raises(private.LibraryChanged, match="coffea"):
        private.events_factory(nano)


def test_no_other_module_uses_a_private_attribute_that_it_does_not_define():
    found = []
    for path in Path(pu.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        uses = [node for node in nodes if isinstance(node, ast.Attribute)]
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined |= {node.attr for node in uses if ast.unparse(node.value) in ("self", "cls")}
        for node in uses:
            is_private = node.attr.startswith("_") and not node.attr.endswith("__")
            if is_private and node.attr not in {*defined, *NAMED_TUPLE, "_exit"} and path.name != "private.py":
                found.append(f"{path.name}: {ast.unparse(node)}")
    assert found == []
