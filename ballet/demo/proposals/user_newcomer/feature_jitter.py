import numpy as np

from ballet import Feature

feature = Feature(
    "area",
    lambda area: area + np.random.normal(size=len(area)),
    name="Jittered area",
    description="It draws new random numbers every time.",
)
