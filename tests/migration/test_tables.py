"""The tables against the attributes that each class had in version 1, so that a missed rename fails."""

import dataclasses
import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import pytest

from ballet.errors import BalletError
from ballet.migration import core
from ballet.migration.mapping import Entry, find_entry
from ballet.migration.unpickler import Version1Unpickler

VERSION_1_ATTRIBUTES = json.loads(Path(__file__).with_name("version_1_attributes.json").read_text())


def get_assigned_attributes(cls):
    bases = [base for base in getattr(cls, "__mro__", ()) if base.__module__.startswith("ballet.")]
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {name for base in bases for name in base.__static_attributes__} | {field.name for field in fields}


def get_annotated_attributes(cls):
    return {name for base in getattr(cls, "__mro__", ()) for name in inspect.get_annotations(base)}


@pytest.mark.parametrize("path", VERSION_1_ATTRIBUTES)
def test_entry_gives_the_attributes_of_its_target(path):
    entry = find_entry(path)
    target = pkgutil.resolve_name(entry.target)
    stored = dict.fromkeys(VERSION_1_ATTRIBUTES[path].split())
    assert {*entry.renamed, *entry.dropped} <= {*stored, "categories_", "reading_", "side_reading_"}
    try:
        converted = set(entry.convert_state(stored))
    except TypeError, AttributeError:
        pytest.skip("`convert` needs real values, so the fixtures check this entry.")
    assigned = get_assigned_attributes(target)
    assert converted - assigned - get_annotated_attributes(target) == set(), "stored, but not declared"
    assert {name for name in assigned - converted if not hasattr(target, name)} == set(), "not stored"


def test_name_without_an_entry_is_rejected():
    with pytest.raises(BalletError, match=r"ballet\.errors\.did_you_mean"):
        Version1Unpickler(b"cballet.errors\ndid_you_mean\n.").load()


class Merged:
    pass


def test_two_classes_with_one_target_keep_their_own_renames(monkeypatch):
    monkeypatch.setattr(pkgutil, "resolve_name", lambda name: Merged)
    monkeypatch.setitem(core.ENTRIES, "old.A", Entry("merged", {"x": "a"}))
    monkeypatch.setitem(core.ENTRIES, "old.B", Entry("merged", {"x": "b"}))
    instances = [b"cballet.old\n%b\n)\x81}Vx\nK\x01sb" % name for name in (b"A", b"B")]
    loaded = Version1Unpickler(pickle.MARK + b"".join(instances) + pickle.LIST + pickle.STOP).load()
    assert [(type(item), vars(item)) for item in loaded] == [(Merged, {"a": 1}), (Merged, {"b": 1})]
