from ballet import Feature
from ballet.eng import NullFiller

feature = Feature(
    ["area", "Total.Bsmt.SF", "BsmtFin.SF.1"],
    [NullFiller(0), lambda areas: areas @ [1, 0.4, 0.3]],
    name="Weighted total area",
    description="All floors, with the basement counted at a discount.",
)
