"""The commands validate, merge, prune, pin, restore, check and simulate."""

from tests.conftest import create_feature_source

SIZE, AGE, NOISE = (create_feature_source(f'"{column}", None') for column in ("size", "age", "noise"))
COARSE = create_feature_source('"size", lambda size: size > 150')
BROKEN = create_feature_source('"renamed", None')


def list_contribution_names(checkout, ref="main"):
    paths = checkout.git("ls-tree", "-r", "--name-only", ref).split()
    return sorted(path.partition("contrib/")[2] for path in paths if "/feature_" in path or "/stage_" in path)


def test_json_output_excludes_what_the_feature_and_the_loader_print(checkout, tmp_path):
    file = tmp_path / "my idea.py"
    file.write_text(create_feature_source('"size", None', "print('debug output')"))
    with (checkout.root / "src/homes/load_data.py").open("a") as loader:
        loader.write("print('loading')\n")
    result = checkout.ballet("validate", file, "--json", process=True)
    assert result.status == 0
    assert (result.json["verdict"], result.json["failed_check"], result.json["needs_review"]) == (
        "accepted",
        None,
        False,
    )
    assert all(check["passed"] for check in result.json["checks"])


def test_generated_feature_is_rejected_until_its_input_is_set(checkout):
    checkout.ballet("start-new-feature", "--user", "Some-One", "--name", "abandoned")
    start_result = checkout.ballet(
        "start-new-feature", "--user", "Some-One", "--name", "floor size", "--json"
    ).json
    assert start_result["branch"] == checkout.git("branch", "--show-current") == "some_one/feature-floor_size"
    assert checkout.ballet("validate", "--json").json["failed_check"] == "api"
    file = checkout.contrib / start_result["contribution"]
    file.write_text(file.read_text().replace("input = None", 'input = "size_with_missing"'))
    assert checkout.ballet("validate").status == 0
    assert checkout.ballet("start-new-feature", "--user", "some_one", "--name", "floor_size").status == 2
    assert 'input = "size_with_missing"' in file.read_text()


def test_merge_prunes_the_replaced_feature_and_restore_pins_it(checkout):
    checkout.accept({"user_a/feature_coarse.py": COARSE})
    checkout.propose("better", {"user_b/feature_size.py": SIZE})
    (checkout.root / "README.md").write_text("uncommitted")
    draft = checkout.write("user_b/feature_draft.py", BROKEN)
    result = checkout.ballet("merge", "better", "--json")
    assert (result.status, result.json["pruned"]) == (0, ["user_a/feature_coarse.py"])
    assert list_contribution_names(checkout) == ["user_b/feature_size.py"]
    assert checkout.git("status", "--porcelain") == f"M README.md\n?? {draft.relative_to(checkout.root)}"
    assert "better" in checkout.git("branch", "--merged")

    assert checkout.ballet("restore", "feature_coarse").status == 0
    assert (checkout.contrib / "user_a/feature_coarse.py").read_text() == COARSE
    assert "# Contributions that are never pruned" in (checkout.root / "ballet.yml").read_text()
    assert checkout.ballet("prune", "--json").json["pruned"] == []
    assert checkout.ballet("pin", "--remove", "user_a/feature_coarse.py").status == 0
    assert checkout.ballet("prune", "--json").json["pruned"] == ["user_a/feature_coarse.py"]


def test_rejection_changes_nothing_and_force_overrides_it(checkout):
    checkout.propose("noise", {"user_a/feature_noise.py": NOISE})
    checkout.propose("broken", {"user_a/feature_broken.py": BROKEN})
    initial_state = checkout.get_state()
    result = checkout.ballet("merge", "noise", "--json")
    assert (result.status, result.json["failed_check"], result.json["pruned"]) == (1, "acceptance", [])
    assert checkout.ballet("merge", "broken", "--force").status == 2
    assert checkout.get_state() == initial_state
    assert checkout.ballet("merge", "noise", "--force").status == 0
    assert list_contribution_names(checkout) == ["user_a/feature_noise.py"]
    assert checkout.ballet("prune", "--json").json["pruned"] == []


def test_restore_that_would_break_the_pipeline_changes_nothing(checkout):
    checkout.accept({"user_a/feature_broken.py": BROKEN})
    (checkout.contrib / "user_a/feature_broken.py").unlink()
    checkout.commit()
    initial_state = checkout.get_state()
    result = checkout.ballet("restore", "broken")
    assert result.status == 2
    assert "the pipeline would stop running at user_a/feature_broken.py" in result.text
    assert checkout.get_state() == initial_state


def test_a_merge_that_would_overwrite_uncommitted_work_changes_nothing(checkout):
    checkout.accept({"user_a/feature_coarse.py": COARSE})
    checkout.propose("better", {"user_b/feature_size.py": SIZE})
    checkout.write("user_a/feature_coarse.py", COARSE + "# uncommitted edit\n")
    initial_state = checkout.get_state()
    result = checkout.ballet("merge", "better")
    assert result.status == 2
    assert "uncommitted" in result.text and "feature_coarse.py" in result.text
    assert checkout.get_state() == initial_state


def test_merge_from_a_detached_head_uses_the_default_branch_config(checkout):
    checkout.propose("work", {"user_a/feature_size.py": SIZE, "user_a/__init__.py": ""})
    checkout.propose("other", {"user_a/feature_age.py": AGE})
    checkout.configure(exclude=["age"])
    checkout.git("switch", "-q", "--detach", "work")
    assert "excluded" in checkout.ballet("merge", "other").text
    assert checkout.ballet("merge", "work").status == 0
    assert list_contribution_names(checkout) == ["user_a/feature_size.py"]
    assert checkout.git("rev-parse", "HEAD") == checkout.git("rev-parse", "work")


def test_broken_accepted_feature_is_a_project_error_that_an_edit_can_fix(checkout):
    checkout.accept({"user_a/feature_old.py": BROKEN, "user_a/feature_older.py": BROKEN})
    checkout.propose("new", {"user_b/feature_age.py": AGE})
    checkout.propose("fix", {"user_a/feature_old.py": SIZE})
    result = checkout.ballet("merge", "new")
    assert result.status == 2
    assert "user_a/feature_old.py" in result.text and "Traceback" not in result.text
    assert checkout.ballet("merge", "fix").status == 0
    checkout.write("user_a/misnamed.py", AGE)
    result = checkout.ballet("check", "--json")
    assert (result.status, result.json["broken"]) == (2, ["user_a/misnamed.py", "user_a/feature_older.py"])


def test_an_edit_must_be_no_worse_and_must_not_break_what_imports_it(checkout):
    importer = create_feature_source('"age", lambda age: age * UNIT', "from .feature_size import UNIT")
    checkout.accept({"user_a/feature_size.py": SIZE + "UNIT = 1\n", "user_a/feature_age.py": importer})

    def validate_edit(source):
        return checkout.ballet("validate", checkout.write("user_a/feature_size.py", source), "--json").json

    assert validate_edit(SIZE + "UNIT = 2\n")["verdict"] == "accepted"
    assert validate_edit(NOISE + "UNIT = 1\n")["failed_check"] == "acceptance"
    assert "It breaks user_a/feature_age.py" in validate_edit(SIZE)["checks"][-1]["cause"]


def test_pruning_removes_one_duplicate_and_keeps_imported_features(checkout):
    importer = create_feature_source('"age", None', "from .feature_noise import feature as noise")
    duplicates = {"user_a/feature_size.py": SIZE, "user_b/feature_size.py": SIZE}
    checkout.accept(duplicates | {"user_a/feature_noise.py": NOISE, "user_a/feature_age.py": importer})
    checkout.git("switch", "-q", "--detach")
    result = checkout.ballet("prune", "--apply", "--json")
    (pruned,) = result.json["pruned"]
    assert pruned in duplicates
    assert "is kept because user_a/feature_age.py imports it" in result.text
    assert (
        pruned not in list_contribution_names(checkout, "HEAD")
        and len(list_contribution_names(checkout, "HEAD")) == 3
    )
    assert checkout.ballet("check").status == 0


def test_simulate_follows_the_order_file_and_commits_the_kept_features(checkout, tmp_path):
    files = {"coarse": COARSE, "size": SIZE, "noise": NOISE, "bad": BROKEN, "a-b": AGE, "unlisted": AGE}
    (tmp_path / "user_a").mkdir()
    for slug, source in files.items():
        (tmp_path / f"user_a/feature_{slug}.py").write_text(source)
    (tmp_path / "order.txt").write_text("".join(f"user_a/feature_{slug}.py\r\n" for slug in list(files)[:-1]))
    initial_state = checkout.get_state()
    simulation = checkout.ballet("simulate", tmp_path, "--order", tmp_path / "order.txt", "--json").json
    assert simulation["accepted"] == ["user_a/feature_coarse.py", "user_a/feature_size.py"]
    assert (simulation["pruned"], simulation["kept"]) == (
        ["user_a/feature_coarse.py"],
        ["user_a/feature_size.py"],
    )
    assert simulation["rejected"] == {
        "user_a/feature_a-b.py": "structure",
        "user_a/feature_noise.py": "acceptance",
        "user_a/feature_bad.py": "api",
    }
    assert checkout.get_state() == initial_state
    assert checkout.ballet("simulate", tmp_path, "--order", tmp_path / "order.txt", "--apply").status == 0
    assert (list_contribution_names(checkout), checkout.git("status", "--porcelain")) == (
        ["user_a/feature_size.py"],
        "",
    )


def test_unknown_config_key_error_suggests_the_closest_key(checkout):
    checkout.configure(github={"auto_merg": True})
    result = checkout.ballet("check")
    assert result.status == 2
    assert "'auto_merg'" in result.text and "'auto_merge'" in result.text


def test_error_outside_a_project_suggests_quickstart(ballet, tmp_path):
    result = ballet("validate", "--json", cwd=tmp_path)
    assert (result.status, "quickstart" in result.stderr, "quickstart" in result.json["error"]) == (
        2,
        True,
        True,
    )


def test_pin_changes_only_the_pinned_key(checkout):
    checkout.accept({"user_a/feature_size.py": SIZE, "user_a/feature_age.py": AGE})
    initial_state = (checkout.root / "ballet.yml").read_text()
    assert [checkout.ballet("pin", name).status for name in ("size", "age", "nothing")] == [0, 0, 2]
    pinned_line = "pinned: [user_a/feature_size.py, user_a/feature_age.py]"
    assert (checkout.root / "ballet.yml").read_text() == initial_state.replace("pinned: []", pinned_line)


def test_commit_messages_contain_no_statistics_of_private_data(checkout):
    checkout.configure(data={"path": "data/table.csv", "private": True})
    checkout.accept({"user_a/feature_coarse.py": COARSE})
    checkout.propose("better", {"user_b/feature_size.py": SIZE})
    assert "%" in checkout.ballet("merge", "better").text
    messages = checkout.git("log", "-2", "--first-parent", "--format=%B")
    assert "Prune" in messages and "%" not in messages


def test_validate_branch_uses_a_custom_rule_and_changes_nothing(checkout):
    (checkout.root / "src/homes/rules.py").write_text(
        "from ballet.evidence import Assessment\nfrom ballet.selection import Rule\n"
        "class AcceptAll(Rule):\n"
        "    def assess(self, candidate, accepted):\n"
        "        return Assessment(accepted=True, summary='Accepted by the custom rule.')\n"
    )
    checkout.configure(selection={"rule": "homes.rules.AcceptAll"})
    checkout.propose("noise", {"user_a/feature_noise.py": NOISE})
    initial_state = checkout.get_state()
    result = checkout.ballet("validate", "--branch", "noise")
    assert (result.status, "Accepted by the custom rule." in result.text) == (0, True)
    assert checkout.get_state() == initial_state
