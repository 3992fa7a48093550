from ballet import Feature

feature = Feature(
    ["Yr.Sold", "Year.Remod.Add"],
    lambda house: house["Yr.Sold"] - house["Year.Remod.Add"],
    name="Years since remodelling",
    description="The same as the age for a house that was never remodeled.",
)
