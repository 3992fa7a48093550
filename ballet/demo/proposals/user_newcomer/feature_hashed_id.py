from ballet import Feature

feature = Feature(
    "PID",
    lambda parcel_id: parcel_id * 7919 % 101,
    name="Hashed ID",
    description="The parcel number, hashed into noise.",
)
