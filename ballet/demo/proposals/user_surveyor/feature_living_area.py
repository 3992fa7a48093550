from ballet import Feature

feature = Feature(
    "area",
    None,
    name="Living area",
    description="Square feet above ground.",
)
