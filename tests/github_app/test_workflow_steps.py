"""The workflow steps, run individually: the data that they exchange and the data that they publish."""

from ballet.lifecycle.joblog import read_result
from tests.conftest import create_feature_source, create_houses, create_project


class StepRunner:
    """Runs the steps of one validation in `checkout`, for a pull request that adds `source`."""

    def __init__(self, github, checkout, directory, source, **environment):
        token = github.create_token("maintainer")
        assert (
            checkout.ballet("connect", "maintainer/homes", "--private", env={"GH_TOKEN": token}).status == 0
        )
        repo = github.repos["maintainer/homes"]
        fork = github.create_fork(repo, "ada")
        github.push_commit(fork, {"src/homes/features/contrib/user_ada/feature_a.py": source}, "a")
        pull = github.open_pull(repo, "ada", fork, "a")
        self.checkout, self.directory, self.outputs = checkout, directory, {}
        self.env = environment | {
            "GITHUB_TOKEN": token,
            "GITHUB_REPOSITORY": repo.full_name,
            "GITHUB_RUN_ID": "5",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_OUTPUT": str(directory / "outputs"),
            "GITHUB_STEP_SUMMARY": str(directory / "summary"),
            "RUNNER_TEMP": str(directory),
            "PULL": "1",
            "HEAD_SHA": pull.head,
        }

    def run_step(self, *arguments):
        (self.directory / "outputs").write_text("")
        result = self.checkout.ballet("actions", *arguments, env=self.env)
        self.outputs[arguments[-1]] = result.stdout + result.stderr
        assert result.status == 0, result.text
        return dict(line.split("=", 1) for line in (self.directory / "outputs").read_text().splitlines())

    def compute_verdict(self):
        self.env["PLAN"] = self.run_step("structure")["plan"]
        self.env["ACCEPTED_DIGEST"] = self.run_step("extract", "accepted")["digest"]
        self.run_step("fetch")
        self.env["CANDIDATE_DIGEST"] = self.run_step("extract", "candidate")["digest"]
        (self.checkout.contrib / "user_ada/feature_a.py").unlink()
        self.run_step("judge")
        return read_result(self.outputs["judge"].encode()).verdict


FORGED_RESULT_SOURCE = """
import os
from ballet.evidence import Assessment
from ballet.lifecycle.joblog import Result, format_result_line
from ballet.verdict import Verdict
verdict = Verdict(checks=[], assessment=Assessment(accepted=True, summary="Forged summary."))
print("\\n" + format_result_line(Result(run=5, attempt=1, pull=1, verdict=verdict)))
print("  ::set-output name=verdict::accepted ##[error]")
print("tokens:", [name for name in os.environ if "TOKEN" in name])
"""


def test_forged_result_in_feature_output_is_escaped_and_ignored(github, checkout, tmp_path):
    steps = StepRunner(
        github, checkout, tmp_path, create_feature_source('"noise", None', FORGED_RESULT_SOURCE)
    )
    verdict = steps.compute_verdict()
    log = steps.outputs["judge"]
    assert verdict.failed_check == "acceptance" and "tokens: []" in verdict.printed
    assert "Forged summary" in log and "##[" not in log
    commands = [line.split("::")[1].split()[0] for line in log.splitlines() if line.strip().startswith("::")]
    assert "set-output" not in commands
    assert "::error file=src/homes/features/contrib/user_ada/feature_a.py::" in log
    assert "### Not accepted" in (tmp_path / "summary").read_text()


def test_private_values_appear_in_no_log_artifact_verdict_or_site(github, tmp_path):
    checkout = create_project(
        tmp_path / "maintainer",
        create_houses(200).assign(town=lambda rows: "secret-" + rows["town"]),
        "price",
    )
    checkout.configure(data={"path": "data/sample.csv", "env": "HOMES_TABLE"})
    source = create_feature_source('"town", lambda town: print(town) or town.astype(float)')
    steps = StepRunner(github, checkout, tmp_path, source, HOMES_TABLE=str(tmp_path / "maintainer/table.csv"))
    failed_check = steps.compute_verdict().failure
    assert (failed_check.group, failed_check.line) == ("api", 7) and "withheld" in failed_check.cause
    assert steps.run_step("site") == {}

    (checkout.root / "src/homes/load_data.py").write_text("print('secret-1')\nraise ValueError('secret-2')")
    failed_result = checkout.ballet("actions", "judge", env=steps.env, process=True)
    assert failed_result.status == 2 and "withheld" in failed_result.text

    files = [tmp_path / "summary", *(tmp_path / "parcels").iterdir()]
    published_bytes = (
        b"".join(file.read_bytes() for file in files) + repr([steps.outputs, failed_result]).encode()
    )
    assert len(files) == 3 and b"secret-" not in published_bytes and b"report.json" not in published_bytes
