from sklearn.preprocessing import TargetEncoder

from ballet import Feature

feature = Feature(
    ["Neighborhood"],
    TargetEncoder(target_type="continuous"),
    name="Neighborhood price",
    description="The neighborhood's mean price. It uses the target, so it is evaluated out of fold.",
)
