{{cookiecutter.settings}}
# Contributions that are never pruned, such as user_ada/feature_age.py.
pinned: []

# Modules that contributions may import, besides the standard library, Ballet and the usual libraries:
# dask, joblib, numpy, pandas, pyarrow, scipy, sklearn and torch.
allowed_imports: []

github:
{%- if cookiecutter.repository %}
  repository: {{cookiecutter.repository}}
{%- endif %}
  auto_merge: false  # Merge accepted features without a review.
  auto_close: false  # Close pull requests that fail the acceptance test.
  pruning: pull_request  # Or: commit, none.

{{cookiecutter.data}}
