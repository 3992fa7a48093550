from ballet import Feature

feature = Feature(
    "Lot.Area",
    lambda area: area - area.mean(),
    name="Centered lot area",
    description="The mean is computed per batch instead of in fit.",
)
