import numpy as np

from ballet import Feature

feature = Feature(
    "area",
    np.log1p,
    name="Log of the living area",
    description="The same ranking of houses as the living area.",
)
