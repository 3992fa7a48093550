"""The `ballet doctor` command."""

import sys

from tests.github_app.conftest import REQUIRED_CHECK_RULE


def get_problems(result):
    findings = [finding for finding in result.json["findings"] if finding["status"] in ("warning", "error")]
    assert all(finding["fix"] for finding in findings)
    assert result.status == (not result.json["ok"])
    # The tests' environment may have older libraries than a project pins, or no sandbox.
    return sorted(
        (finding["check"], finding["status"])
        for finding in findings
        if finding["check"] not in ("pins", "sandbox")
    )


def test_local_checks_work_without_github(github, checkout):
    result = checkout.ballet("doctor", "--json")
    assert (result.status, get_problems(result), result.json["findings"][-1]["status"]) == (0, [], "skipped")
    (checkout.root / ".python-version").write_text("3.9\n")
    (checkout.root / "constraints.txt").write_text("numpy==1.0\n")
    next((checkout.root / "vendor").iterdir()).unlink()
    checkout.configure(data={"env": "HOMES_DATA"})
    result = checkout.ballet("doctor", env={"BALLET_NO_SANDBOX": "1"})
    assert result.status == 1 and not github.request_log
    for text in (
        "has 3.9",
        "(pinned 1.0)",
        "error framework",
        "variable HOMES_DATA",
        "Unset BALLET_NO_SANDBOX",
    ):
        assert text in result.text


def test_repository_problems_are_found_without_a_change_and_connect_fixes_them(github, checkout, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", github.create_token("maintainer"))
    checkout.configure(github={"auto_merge": True}, data={"path": "data/table.csv", "publish": True})
    checkout.ballet("connect", "maintainer/homes", "--private")
    repo = github.repos["maintainer/homes"]
    repo.settings = {"allow_squash_merge": False, "allow_forking": False}
    repo.workflow_states["settle.yml"] = "disabled_inactivity"
    repo.settings["protection"] = {"required_pull_request_reviews": {"required_approving_review_count": 1}}
    github.request_log.clear()
    state = checkout.get_state()
    assert get_problems(checkout.ballet("doctor", "--json")) == [
        ("actions pull requests", "warning"),
        ("branch rules", "warning"),
        ("branch rules", "warning"),
        ("fork workflows", "error"),
        ("merging", "error"),
        ("pages", "warning"),
        ("private forks", "warning"),
        ("workflow settle.yml", "error"),
    ]
    assert not github.list_write_requests() and checkout.get_state() == state
    contributor_environment = {"GITHUB_TOKEN": github.create_token("ada")}
    assert "skipped fork workflows" in checkout.ballet("doctor", env=contributor_environment).text

    checkout.ballet("connect", "maintainer/homes", "--private")
    del repo.settings["protection"]
    repo.rules.append(REQUIRED_CHECK_RULE)
    assert get_problems(checkout.ballet("doctor", "--json")) == []
    checkout.configure(data={"env": "HOMES_DATA"})
    assert ("data route", "error") in get_problems(checkout.ballet("doctor", "--json"))


def test_missing_model_library_and_openmp_runtime_are_named(checkout, monkeypatch, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    assert "brew install libomp" in checkout.ballet("doctor").text
    checkout.configure(model={"estimator": "absent_library.Regressor"})
    assert get_problems(checkout.ballet("doctor", "--json")) == [("model", "error")]
