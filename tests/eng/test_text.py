import numpy as np
import pandas as pd
import pytest

from ballet import Feature, eng


def test_text_steps_accept_missing_values_and_unseen_words():
    table = pd.DataFrame({"note": ["Big garden, 2 sheds!", None, "big garden", "damp cellar"]})
    counts = eng.TextStats(["characters", "words", "digits", "capitals", "punctuation"])
    assert Feature("note", counts).fit_transform(table)[:2].tolist() == [[20, 4, 1, 1, 2], [0] * 5]
    vectors = Feature("note", eng.TextVectors(6)).fit(table)
    values = vectors.transform(table)
    assert values[0] @ values[2] > 0.5 and abs(values[0] @ values[3]) < 1e-9
    assert vectors.transform(pd.DataFrame({"note": ["unseen"]})).tolist() == [[0] * 6]


@pytest.mark.parametrize(
    "words",
    [
        ["पानी", "पीना", "खाना", "माता", "क्\u200dष"],
        ["வீடு", "மாடு", "বাড়ি", "ಮನೆ", "බල්ලා"],
        ["บ้าน", "ป่า", "كَتَبَ", "שָׁלוֹם", "𑀥𑀁𑀫"],
    ],
)
def test_words_with_combining_marks_are_single_tokens(words):
    step = eng.TextVectors(len(words)).fit(pd.Series([f"({word})," for word in words]))
    assert set(step.vectorizer_.vocabulary_) == set(words)
    np.testing.assert_allclose(np.linalg.norm(step.transform(pd.Series(words)), axis=1), 1)


@pytest.mark.parametrize("unit", ["words", "characters"])
def test_composed_and_decomposed_letters_have_equal_vectors(unit):
    step = eng.TextVectors(2, unit).fit(pd.Series(["caf\u00e9", "tea"]))
    composed, decomposed = step.transform(pd.Series(["caf\u00e9", "CAFE\u0301"]))
    assert composed.any() and composed.tolist() == decomposed.tolist()
