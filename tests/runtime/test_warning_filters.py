import warnings

import pytest

from ballet.runtime.warning_filters import ignore_warnings


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
def test_deprecation_is_an_error_where_other_warnings_are_ignored(category):
    with warnings.catch_warnings(record=True) as recorded_warnings:
        ignore_warnings()
        warnings.warn("unrelated", UserWarning, stacklevel=1)
        with pytest.raises(category):
            warnings.warn("deprecated", category, stacklevel=1)
    assert recorded_warnings == []
