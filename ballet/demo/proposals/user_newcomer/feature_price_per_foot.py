from ballet import Feature

feature = Feature(
    ["price", "area"],
    lambda house: house["price"] / house["area"],
    name="Price per square foot",
    description="Its input includes the target, which features cannot read.",
)
