from ballet import Feature
from ballet.eng import NullFiller

feature = Feature(
    "Total.Bsmt.SF",
    NullFiller(0),
    name="Basement area",
    description="Square feet of basement; none counts as zero.",
)
