from ballet import Feature

feature = Feature(
    "Overall.Qual",
    None,
    name="Overall quality",
    description="The assessor's grade of materials and finish, from 1 to 10.",
)
