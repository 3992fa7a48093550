from ballet import Feature

feature = Feature(
    ["Screen.Porch", "Wood.Deck.SF"],
    lambda areas: areas.sum(axis=1),
    name="Porch",
    description="The file's name does not begin with feature_.",
)
