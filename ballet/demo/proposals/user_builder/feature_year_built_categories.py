from ballet import Feature
from ballet.eng.external import OneHotEncoder

feature = Feature(
    ["Year.Built"],
    OneHotEncoder(),
    name="Year built, as categories",
    description="One column for each year.",
)
