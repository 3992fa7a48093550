"""Sequences of steps that use the target, each of which also runs in a scikit-learn `Pipeline`."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSSVD
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import (
    RFE,
    SelectFpr,
    SelectFromModel,
    SelectKBest,
    SelectPercentile,
    chi2,
    f_regression,
)
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeRegressor

from ballet import Feature
from ballet.pipeline import FeaturePipeline

NUMBERS = [f"x{index}" for index in range(12)]


class Prediction(TransformerMixin, BaseEstimator):
    """Returns the output of one method of a fitted `estimator` as a column."""

    def __init__(self, estimator, method="predict"):
        self.estimator, self.method = estimator, method

    def fit(self, X, y):
        self.estimator_ = clone(self.estimator).fit(X, np.ravel(y))
        return self

    def transform(self, X):
        return getattr(self.estimator_, self.method)(X).reshape(X.shape[0], -1)


class GroupStatistic(TransformerMixin, BaseEstimator):
    """Returns a statistic of the target by the first column, and the category's code."""

    def __init__(self, statistic):
        self.statistic = statistic

    def fit(self, X, y):
        target = pd.Series(np.ravel(y))
        self.values_ = target.groupby(np.asarray(X)[:, 0]).agg(self.statistic)
        self.default_ = target.agg(self.statistic)
        return self

    def transform(self, X):
        keys = np.asarray(X)[:, 0]
        return np.column_stack(
            [self.values_.reindex(keys).fillna(self.default_), self.values_.index.get_indexer(keys)]
        )


class CorrelatedColumns(TransformerMixin, BaseEstimator):
    """Returns the standardized columns that correlate with the target, without their names."""

    def fit(self, X, y):
        self.scaler_ = StandardScaler().fit(X)
        self.is_kept_ = np.abs(np.corrcoef(np.asarray(X).T, np.ravel(y))[-1, :-1]) > 0.04
        return self

    def transform(self, X):
        return self.scaler_.transform(X)[:, self.is_kept_]


def create_target_encoder():
    return TargetEncoder(target_type="continuous", cv=KFold(shuffle=True, random_state=0))


def create_features():
    """Return the input, the steps and the target column of each feature, by name."""
    encode, log = create_target_encoder, FunctionTransformer(np.log1p)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    tree = DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=30, random_state=0)
    bins = KBinsDiscretizer(8, encode="onehot-dense", quantile_method="averaged_inverted_cdf")
    best_words = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=30), log)
    return {
        "target encoder": (["shop"], [encode()], "amount"),
        "target encoder of three classes": (
            ["shop", "model"],
            [TargetEncoder(cv=KFold(shuffle=True, random_state=0))],
            "grade",
        ),
        "target encoder, scaler": (["shop", "model"], [encode(), StandardScaler()], "amount"),
        "target encoder, bins": (["shop"], [encode(), bins], "amount"),
        "target encoder, splines": (["shop"], [encode(), SplineTransformer()], "amount"),
        "target encoder, PCA": (["shop", "model"], [encode(), PCA(2)], "amount"),
        "target encoder, selector": (
            ["shop", "serial"],
            [encode(), SelectKBest(f_regression, k=1)],
            "amount",
        ),
        "target encoder, ridge": (["shop", "serial"], [encode(), Prediction(Ridge())], "amount"),
        "target and ordinal encoders": (["model"], [make_union(encode(), ordinal)], "amount"),
        "encoders by column": (
            ["shop", "model"],
            [make_column_transformer((encode(), ["shop"]), (one_hot, ["model"]))],
            "amount",
        ),
        "ordinal encoder, selector": (
            ["model", "serial"],
            [ordinal, SelectKBest(f_regression, k=1)],
            "amount",
        ),
        "one-hot, selector": (["model"], [one_hot, SelectKBest(f_regression, k=10)], "amount"),
        "word counts, selector, log": ("text", [CountVectorizer(), SelectKBest(chi2, k=30), log], "sold"),
        "word selection inside a union": ("text", [make_union(best_words)], "sold"),
        "TF-IDF, selector, SVD": (
            "text",
            [TfidfVectorizer(), SelectPercentile(chi2, percentile=30), TruncatedSVD(20, random_state=0)],
            "sold",
        ),
        "TF-IDF, logistic regression": (
            "text",
            [TfidfVectorizer(), Prediction(LogisticRegression(), "decision_function")],
            "sold",
        ),
        "false positive rate selector": (NUMBERS, [SelectFpr(f_regression, alpha=0.3)], "amount"),
        "lasso selector, scaler": (NUMBERS, [SelectFromModel(Lasso(0.05)), StandardScaler()], "amount"),
        "recursive elimination": (NUMBERS, [RFE(Ridge(), n_features_to_select=6)], "amount"),
        "polynomials, selector": (
            NUMBERS,
            [PolynomialFeatures(include_bias=False), SelectKBest(f_regression)],
            "amount",
        ),
        "LDA of two classes": (NUMBERS, [LinearDiscriminantAnalysis()], "sold"),
        "LDA of three classes": (NUMBERS, [LinearDiscriminantAnalysis()], "grade"),
        "PLS": (NUMBERS, [Prediction(PLSSVD(1), "transform")], "amount"),
        "nearest neighbors": (NUMBERS[:3], [Prediction(KNeighborsRegressor(15))], "amount"),
        "tree leaves, one-hot": (NUMBERS[:4], [Prediction(tree, "apply"), one_hot], "amount"),
        "group means and codes": (["model"], [GroupStatistic("mean")], "amount"),
        "group medians and codes": (["shop"], [GroupStatistic("median")], "amount"),
        "unnamed selection": (NUMBERS, [CorrelatedColumns()], "amount"),
    }


def create_sales(row_count, seed):
    """Return a table with a continuous (`amount`), a binary (`sold`) and a three-class (`grade`) target."""
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(row_count, len(NUMBERS)))
    shops, models = generator.integers(100, size=row_count), generator.zipf(1.4, row_count) * 79 % 200
    tokens = generator.integers(150, size=(row_count, 8))
    word_effects = generator.normal(size=150) * (generator.random(150) < 0.3)
    score = (
        numbers[:, :4] @ [0.8, -0.6, 0.4, 0.2]
        + 0.5 * numbers[:, 0] * numbers[:, 1]
        + generator.normal(size=100)[shops]
        + generator.normal(size=200)[models]
        + word_effects[tokens].sum(axis=1)
        + generator.normal(size=row_count)
    )
    return pd.DataFrame(numbers, columns=NUMBERS).assign(
        shop=[f"s{shop}" for shop in shops],
        model=[f"m{model}" for model in models],
        serial=[f"n{serial}" for serial in generator.integers(row_count // 4, size=row_count)],
        text=[" ".join(f"w{token}" for token in row) for row in tokens],
        amount=score,
        sold=(score > np.median(score)).astype(int),
        grade=np.where(numbers[:, 5] > 0.7, 2, score > np.median(score)),
    )


def compare_with_sklearn(name, training, test, regressor, classifier):
    """Return the test scores (R² or AUC) of a model after Ballet's pipeline and after scikit-learn's."""
    columns, steps, target = create_features()[name]
    problem, model = ("regression", regressor) if target == "amount" else ("classification", classifier)
    transformers = [
        (
            FeaturePipeline([Feature(columns, steps)], problem=problem),
            [columns] if columns == "text" else columns,
        ),
        (make_pipeline(*map(clone, steps)), columns),
    ]
    scores = []
    for transformer, inputs in transformers:
        values = transformer.fit_transform(training[inputs], training[target])
        fitted, test_values = clone(model).fit(values, training[target]), transformer.transform(test[inputs])
        if problem == "regression":
            scores.append(r2_score(test[target], fitted.predict(test_values)))
        else:
            probabilities = fitted.predict_proba(test_values)
            scores.append(roc_auc_score(pd.get_dummies(test[target]), probabilities))
    return scores
