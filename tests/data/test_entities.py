"""Columns that identify repeated entities are distinguished from categories and quantities."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from ballet.demo import AMES_PATH, TARGET
from tests.data.test_duplicates import PROBLEMS, create_dataset

RNG = np.random.default_rng(0)
UNEQUAL = RNG.choice(120, 1200, p=RNG.dirichlet(np.full(120, 3)))
EQUAL = RNG.permutation(np.arange(1200) % 120)


def find_entity_column(problem, codes, effect_scale=1, effects=None, **columns):
    rng = np.random.default_rng(1)
    effects = effect_scale * rng.normal(size=codes.max() + 1) if effects is None else effects
    score = effects[codes] + rng.normal(size=len(codes))
    table = pd.DataFrame({**columns, "x": rng.normal(size=len(codes))})
    table["y"] = score if problem == "regression" else score > np.median(score)
    entities = create_dataset(table, problem).entities
    return entities and entities.column


def format_labels(codes):
    return [f"A-{code}" for code in codes]


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("name", ["patient", "MachineNo", "userid", "store_id", "Subject Name", "ID"])
def test_named_entity_is_found_only_if_the_target_clusters_by_it(problem, name):
    assert find_entity_column(problem, UNEQUAL, **{name: UNEQUAL}) == name
    assert find_entity_column(problem, UNEQUAL, effect_scale=0, **{name: UNEQUAL}) is None


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("name", ["neighborhood", "zip_code", "town_id", "machine type", "patient_age"])
def test_category_is_not_an_entity_even_with_equal_row_counts(problem, name):
    assert find_entity_column(problem, EQUAL, **{name: format_labels(EQUAL)}) is None


@pytest.mark.parametrize("problem", PROBLEMS)
def test_unnamed_entity_needs_evidence_in_the_layout(problem):
    adjacent, attribute = np.sort(UNEQUAL), np.random.default_rng(2).normal(size=120)[UNEQUAL]
    assert find_entity_column(problem, EQUAL, q=EQUAL) == "q"
    assert find_entity_column(problem, adjacent, q=format_labels(adjacent)) == "q"
    assert find_entity_column(problem, UNEQUAL, q=format_labels(UNEQUAL), height=attribute) == "q"
    assert find_entity_column(problem, UNEQUAL, q=format_labels(UNEQUAL)) is None


@pytest.mark.parametrize("problem", PROBLEMS)
def test_quantity_with_equal_row_counts_is_not_an_entity(problem):
    assert find_entity_column(problem, EQUAL, effects=np.linspace(-2, 2, 120), dose=EQUAL) is None


def test_clustering_is_found_beside_a_much_stronger_column():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"patient": EQUAL, "x": rng.random(1200), "constant": 1, "empty": np.nan})
    table["y"] = 40 * table["x"] + rng.normal(size=120)[EQUAL] + rng.normal(size=1200)
    assert create_dataset(table).entities.column == "patient"


def test_duplicate_rows_are_not_repeated_entities():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"order_id": range(300), "x": rng.normal(size=300), "y": rng.normal(size=300)})
    assert create_dataset(pd.concat([table, table])).entities is None


def test_ames_has_neither_entities_nor_duplicates():
    dataset = create_dataset(pd.read_csv(AMES_PATH).rename(columns={TARGET: "y"}))
    assert dataset.entities is None and dataset.task.folds.unit_ids is None


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_intraclass_correlation_is_the_fraction_of_variance_between_entities(convert):
    rng = np.random.default_rng(0)
    between, within = rng.normal(size=120)[EQUAL], rng.normal(size=1200)
    entities = create_dataset(pd.DataFrame({"patient": EQUAL, "y": between + within})).entities
    matrix = np.column_stack([between, np.full(1200, 0.1), between + within, within])
    assert entities.compute_correlations(convert(matrix))[0] == pytest.approx([1, 0.5, 0], abs=0.06)
