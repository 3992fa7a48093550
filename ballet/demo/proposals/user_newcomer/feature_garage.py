from ballet import Feature
from ballet.eng import NullFiller

feature = Feature(
    "Garage Cars",
    NullFiller(0),
    name="Garage",
    description="The column's name is mistyped.",
)
