"""Re-exports of scikit-learn's transformers. Each is imported on first use, which shortens start-up."""

lazy from sklearn.impute import IterativeImputer, KNNImputer, MissingIndicator, SimpleImputer
lazy from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    LabelBinarizer,
    LabelEncoder,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
lazy from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

__all__ = [
    "Binarizer",
    "FunctionTransformer",
    "GaussianRandomProjection",
    "IterativeImputer",
    "KBinsDiscretizer",
    "KNNImputer",
    "LabelBinarizer",
    "LabelEncoder",
    "MaxAbsScaler",
    "MinMaxScaler",
    "MissingIndicator",
    "Normalizer",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PolynomialFeatures",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "SimpleImputer",
    "SparseRandomProjection",
    "SplineTransformer",
    "StandardScaler",
    "TargetEncoder",
]
