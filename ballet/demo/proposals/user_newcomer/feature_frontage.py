from ballet import Feature

feature = Feature(
    "Lot.Frontage",
    None,
    name="Frontage",
    description="Feet of street along the lot. Its missing values are not imputed.",
)
