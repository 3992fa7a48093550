import numpy as np

from ballet import Feature

feature = Feature(
    "Lot.Area",
    np.log,
    name="Lot area",
    description="Log of the lot's square feet.",
)
