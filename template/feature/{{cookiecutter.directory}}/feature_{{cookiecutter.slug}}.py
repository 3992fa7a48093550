from ballet import Feature
from ballet.eng.external import SimpleImputer

# A column's name, or a list of names. `ballet features` lists the unused columns.
input = None

# The steps, in order: functions, scikit-learn transformers, or those of ballet.eng.
# The result must be numeric, with no missing values.
# For text, try [NullFiller("none"), OneHotEncoder()], from ballet.eng and ballet.eng.external.
transformer = [SimpleImputer(strategy="median")]

feature = Feature(input, transformer, name="{{cookiecutter.title}}", description="")
