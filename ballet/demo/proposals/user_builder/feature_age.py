from ballet import Feature

feature = Feature(
    ["Yr.Sold", "Year.Built"],
    lambda house: house["Yr.Sold"] - house["Year.Built"],
    name="Age",
    description="Years from building to sale.",
)
