from ballet import Feature
from ballet.eng import NullFiller

feature = Feature(
    ["Garage.Cars", "Garage.Area"],
    NullFiller(0),
    name="Garage size",
    description="Cars and square feet; no garage counts as zero.",
)
