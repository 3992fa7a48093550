"""Follows docs/tutorial.md block by block."""

import re
import shlex
import subprocess
import sys

from tests.test_docs import CODE_BLOCK, TUTORIAL

# The tutorial's model must be at least this much better than the raw columns, as a fraction of the log-loss.
MIN_LOSS_REDUCTION = 0.05


def test_tutorial_ends_with_a_model_that_beats_the_raw_columns(ballet, tmp_path):
    directory, output = tmp_path, ""
    for language, code in CODE_BLOCK.findall(TUTORIAL.read_text(encoding="utf-8")):
        if language == "python":
            (directory / code.splitlines()[0].removeprefix("# ")).write_text(code, encoding="utf-8")
        for line in re.split(r"\n|&&", code.replace("\\\n", " ").strip()) if language == "sh" else ():
            match shlex.split(line):
                case ["pip", *_]:
                    pass
                case ["cd", path]:
                    directory = (directory / path).resolve()
                case ["ballet", *arguments]:
                    result = ballet(*arguments, cwd=directory)
                    assert result.status == 0, f"{line}\n{result.text}"
                case [program, *arguments]:
                    command = [sys.executable if program == "python" else program, *arguments]
                    output = subprocess.check_output(command, cwd=directory, text=True)
    raw_loss, project_loss = map(float, re.findall(r"log-loss ([\d.]+)", output))
    assert project_loss < (1 - MIN_LOSS_REDUCTION) * raw_loss
