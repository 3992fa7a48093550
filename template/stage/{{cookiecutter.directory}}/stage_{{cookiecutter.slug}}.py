from ballet import Stage
from ballet.reclean import ReClean

# A stage transforms the table before all features. It must return the same rows and columns.
stage = Stage(ReClean(), name="{{cookiecutter.title}}", description="")
