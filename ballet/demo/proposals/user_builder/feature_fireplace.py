from ballet import Feature

feature = Feature(
    "Fireplaces",
    lambda count: count > 0,
    name="Has a fireplace",
    description="Whether there is at least one.",
)
