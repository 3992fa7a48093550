from ballet import Feature

feature = Feature(
    "Overall.Cond",
    None,
    name="Overall condition",
    description="The assessor's grade of upkeep, from 1 to 10.",
)
