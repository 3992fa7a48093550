from ballet import Feature
from ballet.eng import NullFiller

feature = Feature(
    ["BsmtFin.SF.1", "BsmtFin.SF.2"],
    [NullFiller(0), lambda areas: areas.sum(axis=1)],
    name="Finished basement",
    description="Square feet of basement that can be lived in.",
)
