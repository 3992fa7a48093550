from ballet import Feature
from ballet.eng.external import OneHotEncoder

feature = Feature(
    ["Mo.Sold"],
    OneHotEncoder(),
    name="Month sold",
    description="A plausible hypothesis that the data does not support.",
)
