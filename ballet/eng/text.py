"""Steps for free text. A missing value is treated as the empty string."""

import itertools
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.utils.extmath import randomized_svd

from ballet.eng.base import BaseTransformer
from ballet.eng.feature_names import check_input, record_input, require_fitted, to_array_like
from ballet.eng.models.sparse import fit_sparse_regression
from ballet.eng.parameters import require_choices, to_list
from ballet.eng.scores import TargetScore
from ballet.steps.values import as_frame, as_series, get_columns

COUNT_PATTERNS = {
    "words": r"\S+",
    "digits": r"[0-9]",
    "capitals": r"[A-Z]",
    "punctuation": r"[!-/:-@\[-`{-~]",
}
# Bounds the fitted projection at 4 MB for the default width.
MAX_VOCABULARY_SIZE = 50_000
# Unicode assigns combining marks only in planes 0, 1 and 14.
_MARK_CODE_POINTS = (range(0x20000), range(0xE0000, 0xE1000))
_ZERO_WIDTH_JOINERS = "\u200c\u200d"


class TextStats(BaseTransformer):
    """Stateless step that counts characters or words in each text.

    Parameters
    ----------
    counts : str or sequence of str, default ("characters", "words")
        Also "digits", "capitals" and "punctuation", which count ASCII characters only.

    Examples
    --------
    >>> TextStats().transform(pd.Series(["big garden"], name="note")).to_dict("list")
    {'note_characters': [10], 'note_words': [2]}
    """

    def __init__(self, counts: str | Sequence[str] = ("characters", "words")) -> None:
        self.counts = counts

    def transform(self, X: Any) -> pd.DataFrame:
        counts = self._get_counts()
        return pd.DataFrame(
            {
                f"{text.name}_{name}": text.str.count(COUNT_PATTERNS[name])
                if name in COUNT_PATTERNS
                else text.str.len()
                for text in map(_to_text, get_columns(as_frame(check_input(self, X))))
                for name in counts
            }
        )

    def _get_counts(self) -> list[str]:
        return require_choices("counts", self.counts, ("characters", *COUNT_PATTERNS))

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [f"{name}_{count}" for name in input_names for count in self._get_counts()]


class Contains(BaseTransformer):
    """Stateless step that returns, for each phrase, 1 if the text contains it, ignoring case.

    Parameters
    ----------
    phrases : str or sequence of str
    regex : bool, default False
        Whether the phrases are regular expressions.

    Examples
    --------
    >>> Contains(["pool", "damp"]).transform(pd.Series(["Heated POOL", None])).to_dict("list")
    {'pool': [1, 0], 'damp': [0, 0]}
    """

    def __init__(self, phrases: str | Sequence[str], regex: bool = False) -> None:
        self.phrases = phrases
        self.regex = regex

    def transform(self, X: Any) -> pd.DataFrame:
        text = _to_text(as_series(check_input(self, X), "Contains"))
        matches = {
            phrase: text.str.contains(phrase, case=False, regex=self.regex)
            for phrase in to_list(self.phrases)
        }
        return pd.DataFrame(matches).astype(int)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return list(dict.fromkeys(to_list(self.phrases)))


class TextVectors(BaseTransformer):
    """Step that embeds each text as TF-IDF weights reduced by truncated SVD.

    Parameters
    ----------
    width : int, default 10
        The number of output columns.
    unit : {"words", "characters"}, default "words"
        The tokens. A word has at least two characters, and includes its combining marks. "characters"
        uses character 3-grams and 4-grams, which suit names and misspelled text.

    Examples
    --------
    >>> TextVectors(width=2).fit_transform(pd.Series(["big garden", "damp cellar", None])).shape
    (3, 2)
    """

    may_use_target = False

    def __init__(self, width: int = 10, unit: Literal["words", "characters"] = "words") -> None:
        self.width = width
        self.unit = unit

    def fit(self, X: Any, y: Any = None, **fit_kwargs: Any) -> Self:
        self.vectorizer_ = _create_vectorizer(self.unit)
        weights = self.vectorizer_.fit_transform(_to_text(as_series(to_array_like(X), "TextVectors")))
        components = randomized_svd(weights, min(self.width, *weights.shape), random_state=0)[2]
        self.projection_ = np.pad(components.T, ((0, 0), (0, self.width - len(components))))
        return record_input(self, X)

    def transform(self, X: Any) -> np.ndarray:
        require_fitted(self, "projection_")
        text = _to_text(as_series(check_input(self, X), "TextVectors"))
        return np.asarray(self.vectorizer_.transform(text) @ self.projection_)

    def _derive_output_names(self, input_names: list[str]) -> list[str]:
        return [f"{input_names[0]}_{position}" for position in range(self.width)]


class TextScore(TargetScore):
    """Step that predicts the target from the TF-IDF weights of a text, by ridge or logistic regression.

    The penalty is chosen on a fifth of the rows. The score of a class is its log-odds.

    Parameters
    ----------
    unit : {"words", "characters"}, default "words"
        The tokens, as in `TextVectors`. With "words", pairs of adjacent words are tokens too.

    Examples
    --------
    >>> step = TextScore().fit(pd.Series(["big garden", "damp cellar"] * 9), ["sold", "unsold"] * 9)
    >>> (step.transform(pd.Series(["a garden", "so damp"])) > 0).tolist()
    [[False], [True]]
    """

    def __init__(self, unit: Literal["words", "characters"] = "words") -> None:
        self.unit = unit

    def _fit_model(self, X: Any, labels: np.ndarray, weights: np.ndarray) -> None:
        self.vectorizer_ = _create_vectorizer(self.unit).set_params(min_df=min(2, len(labels)))
        if self.unit == "words":
            self.vectorizer_.set_params(ngram_range=(1, 2))
        text, targets = _to_text(as_series(X, "TextScore")), self._encode_labels(labels)
        try:
            matrix = self.vectorizer_.fit_transform(text)
        except ValueError:  # No token occurs in two texts, so the score is constant.
            matrix = self.vectorizer_.set_params(vocabulary=[""]).fit_transform(text)
        self.coefficients_, self.intercepts_ = fit_sparse_regression(
            matrix, targets, weights, is_logistic=self.classes_ is not None
        )

    def _compute_scores(self, X: Any) -> np.ndarray:
        matrix = self.vectorizer_.transform(_to_text(as_series(X, "TextScore")))
        return matrix @ self.coefficients_ + self.intercepts_


def _create_vectorizer(unit: str) -> TfidfVectorizer:
    require_choices("unit", [unit], ("words", "characters"))
    vectorizer = TfidfVectorizer(
        max_features=MAX_VOCABULARY_SIZE, sublinear_tf=True, preprocessor=normalize_case_and_marks
    )
    if unit == "characters":
        return vectorizer.set_params(analyzer="char_wb", ngram_range=(3, 4))
    return vectorizer.set_params(token_pattern=_create_word_pattern())


def normalize_case_and_marks(text: str) -> str:
    """Return `text` in lowercase and NFC, so that composed and decomposed letters are equal."""
    return unicodedata.normalize("NFC", text.lower())


@cache
def _create_word_pattern() -> str:
    r"""Return a pattern for a word of two or more characters. `\w` matches no combining mark or joiner."""
    mark_ranges = []
    characters = map(chr, itertools.chain(*_MARK_CODE_POINTS))
    for is_mark, run in itertools.groupby(
        characters, lambda character: unicodedata.category(character)[0] == "M"
    ):
        if is_mark:
            marks = list(run)
            mark_ranges.append(f"{marks[0]}-{marks[-1]}")
    word_character = rf"[\w{''.join(mark_ranges)}]"
    return rf"\w(?:[{_ZERO_WIDTH_JOINERS}]*{word_character}+)+"


def _to_text(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("")
