from ballet import Feature
from ballet.eng.external import OneHotEncoder

feature = Feature(
    ["Sale.Condition"],
    OneHotEncoder(),
    name="Sale condition",
    description="Normal, foreclosure, within the family, and so on.",
)
