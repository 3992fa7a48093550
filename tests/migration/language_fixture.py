"""A contribution that uses the less common language features, and library objects whose layout changed.

Run this file with Ballet 0.1.0 on Python 3.11, in a clone of the `history` project, to write `language/`.
"""

import io
import json
import sys
import zlib
from pathlib import Path

import joblib
import pandas as pd
from sklearn.pipeline import make_pipeline

from ballet import Project

DIRECTORY = Path(__file__).with_name("language")
ROWS = {"area": [35.0, 88.5, 140.0, None], "rooms": [1, 3, 5, 2]}
SOURCES = {
    "helpers.py": "FACTOR = 3\n\n\ndef multiply(values):\n    return values * FACTOR\n",
    "offsets.py": "def add_offset(values):\n    return values + 11\n",
    "features/contrib/user_code/feature_language.py": """\
import abc, collections, dataclasses, enum, functools, logging, math, typing

import numpy as np
import scipy.interpolate
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import SplineTransformer

import ballet.eng
from ballet import Feature
from homes import helpers

logger = logging.getLogger(__name__)
NOISE = np.random.rand()
FUNCTIONS = {"double": lambda values: values * 2}
increment = np.vectorize(lambda value: value + 1.5)
Point = collections.namedtuple("Point", "x y")


class Direction(enum.Enum):
    UP = 1
    DOWN = 2

    def get_sign(self):
        return 1 if self is Direction.UP else -1


class Summary(typing.NamedTuple):
    mean: float
    weight: float = 2.0


@dataclasses.dataclass(slots=True, order=True)
class Options:
    depth: int = 2


class Weighted(abc.ABC):
    @abc.abstractmethod
    def get_weight(self): ...


class Model(Weighted, ballet.eng.BaseTransformer):
    class Bias:
        __slots__ = ("value",)

        def __init__(self, value):
            self.value = value

    def get_weight(self):
        return self.direction.get_sign() * self.summary.weight * self.point.y

    def fit(self, X, y=None, sample_weight=None):
        self.direction, self.point, self.summary = Direction.DOWN, Point(1, 2), Summary(X.mean())
        self.bias, self.options = Model.Bias(5), Options()
        self.defaults = collections.defaultdict(lambda: 0.5)
        self.forest = RandomForestRegressor(2, max_depth=self.options.depth).fit(X.to_frame(), y.iloc[:, 0])
        self.curve = scipy.interpolate.CubicSpline([0, 50, 100, 300], [0, 1, 4, 5])
        return self

    def transform(self, X):
        logger.debug(f"{len(X)!r:>5} rows")
        with np.errstate(all="ignore"):
            values = X * self.get_weight() + self.summary.mean + self.bias.value + self.defaults["absent"]
            return values + self.forest.predict(X.to_frame()) + self.curve(X)


@functools.lru_cache(maxsize=None)
def compute_root(value):
    return math.sqrt(abs(value))


def create_shifter(offset):
    class Shifter(ballet.eng.BaseTransformer):
        def transform(self, X):
            return X + offset

    return Shifter()


def combine(values):
    from homes.offsets import add_offset

    return helpers.multiply(FUNCTIONS["double"](values.map(compute_root))) + increment(add_offset(values)) + NOISE


steps = [ballet.eng.NullFiller(), Model(), create_shifter(9), combine, SplineTransformer()]
feature = Feature("area", steps, name="language")
""",
}


def write_sources(project_directory):
    for path, source in SOURCES.items():
        (project_directory / "src/homes" / path).write_text(source)


if __name__ == "__main__":
    write_sources(Path.cwd())
    project = Project(Path.cwd())
    estimator = make_pipeline(project.pipeline()).fit(*project.load_data())
    DIRECTORY.mkdir(exist_ok=True)
    joblib.dump(estimator, buffer := io.BytesIO())
    content = buffer.getvalue()
    for prefix in (sys.prefix, sys.base_prefix):  # cloudpickle records the paths of libraries.
        content = content.replace(prefix.encode(), b"/python".ljust(len(prefix), b"_"))
    (DIRECTORY / "saved.joblib").write_bytes(zlib.compress(content, 9))
    (DIRECTORY / "expected.json").write_text(
        json.dumps(estimator[0].transform(pd.DataFrame(ROWS)).tolist()) + "\n"
    )
