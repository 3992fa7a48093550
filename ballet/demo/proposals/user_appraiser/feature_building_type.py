from ballet import Feature
from ballet.eng.external import OneHotEncoder

feature = Feature(
    ["Bldg.Type"],
    OneHotEncoder(),
    name="Building type",
    description="Detached, duplex or townhouse.",
)
