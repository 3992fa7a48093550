from ballet import Feature
from ballet.eng import NullFiller

GRADES = {"Po": 1, "Fa": 2, "TA": 3, "Gd": 4, "Ex": 5}

feature = Feature(
    "Kitchen.Qual",
    [lambda grade: grade.map(GRADES), NullFiller(GRADES["TA"])],
    name="Kitchen grade",
    description="From poor to excellent; an unknown grade counts as typical.",
)
