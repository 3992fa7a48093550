"""The structure validator, on real branches."""

import pytest

from ballet.ci.structure import read_branch, read_checkout
from ballet.ci.submission import Submission
from ballet.project import Project
from tests.conftest import create_feature_source

SIZE = create_feature_source('"size", None')
NAME = "user_a/feature_size.py"


def read_work_branch(checkout):
    project = Project(checkout.root)
    return read_branch(project, project.repository.get_tip(), checkout.git("rev-parse", "HEAD"), "work")


def create_symlink(checkout):
    checkout.write(NAME, SIZE).unlink()
    (checkout.contrib / NAME).symlink_to("../../../load_data.py")


INVALID_CHANGES = {
    "settings": (
        lambda checkout: (checkout.write(NAME, SIZE), (checkout.root / "README.md").write_text("modified")),
        "README.md",
    ),
    "two": (
        lambda checkout: (checkout.write(NAME, SIZE), checkout.write("user_a/feature_b.py", SIZE)),
        "2 contributions",
    ),
    "name": (lambda checkout: checkout.write("user_a/size.py", SIZE), "not a contribution's name"),
    "partial name": (
        lambda checkout: checkout.write("user_a/feature_a.py.py", SIZE),
        "not a contribution's name",
    ),
    "directory": (lambda checkout: checkout.write("a/feature_size.py", SIZE), "not a contribution's name"),
    "code in __init__": (
        lambda checkout: (checkout.write(NAME, SIZE), checkout.write("user_a/__init__.py", "x = 1")),
        "empty",
    ),
    "link": (create_symlink, "symbolic link"),
    "executable": (lambda checkout: checkout.write(NAME, SIZE).chmod(0o755), "executable"),
    "deletion": (
        lambda checkout: (checkout.write(NAME, SIZE), (checkout.contrib / "__init__.py").unlink()),
        "deletes",
    ),
}


@pytest.mark.parametrize(("change", "expected_message"), INVALID_CHANGES.values(), ids=INVALID_CHANGES)
def test_change_that_is_not_one_contribution_is_rejected(checkout, change, expected_message):
    checkout.git("switch", "-qc", "work")
    change(checkout)
    checkout.commit()
    verdict = read_work_branch(checkout)
    assert verdict.failed_check == "structure"
    assert expected_message in verdict.failure.cause
    assert verdict.failure.place and verdict.failure.advice


def test_later_default_branch_commits_are_not_part_of_the_change(checkout):
    checkout.propose("work", {NAME: SIZE})
    checkout.accept({"user_b/feature_age.py": create_feature_source('"age", None')})
    checkout.git("switch", "-q", "work")
    submission = read_work_branch(checkout)
    assert (submission.name, list(submission.accepted)) == (NAME, ["user_b/feature_age.py"])


@pytest.mark.parametrize(("editor", "needs_review"), [("first_author", False), ("a", False), ("b", True)])
def test_edit_needs_review_only_in_another_users_directory(checkout, editor, needs_review):
    checkout.accept({NAME: SIZE}, author="first_author")
    checkout.git("switch", "-qc", "work")
    checkout.accept({NAME: SIZE + "# fixed\n"}, author=editor)
    submission = read_work_branch(checkout)
    assert submission.edit
    assert bool(submission.review_reasons) == needs_review


def test_edit_that_would_overwrite_a_later_edit_needs_review(checkout):
    checkout.accept({NAME: SIZE})
    checkout.propose("work", {NAME: SIZE + "# one\n"})
    checkout.accept({NAME: SIZE + "# other\n"})
    checkout.git("switch", "-q", "work")
    assert "overwritten" in read_work_branch(checkout).review_reasons[0]


def test_checkout_is_read_from_the_working_tree_and_ignores_unrelated_files(checkout):
    checkout.write(NAME, SIZE)
    (checkout.root / "notes.txt").write_text("unrelated")
    project = Project(checkout.root)
    submission = read_checkout(project, project.repository.get_tip())
    assert isinstance(submission, Submission)
    assert (submission.name, submission.source) == (NAME, SIZE)


def test_the_default_branch_is_found_after_a_rename_and_in_a_clone(checkout, tmp_path):
    checkout.git("branch", "-m", "stable")
    checkout.git("branch", "main")
    assert Project(checkout.root).repository.default_branch == "stable"
    checkout.git("clone", "-q", ".", str(tmp_path / "clone"))
    assert Project(tmp_path / "clone").repository.default_branch == "stable"
