from ballet import Feature

feature = Feature(
    "Functional",
    lambda rating: rating != "Typ",
    name="Has defects",
    description="Whether the assessor deducted for damage.",
)
