"""`ballet validate --watch`: validates a file again on each save, with warm workers."""

import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from watchfiles import watch

from ballet.ci.session import ValidationSession
from ballet.ci.submission import Submission
from ballet.errors import BalletError
from ballet.project import Project
from ballet.reporting.output import Output, print_json_line, show_progress
from ballet.reporting.terminal import show_verdict
from ballet.verdict import Verdict

# An editor's save is several events, which are grouped until there is none for this long. Chosen by judgment.
_QUIET_PERIOD_MILLISECONDS = 10
# The file is also compared at this interval, for file systems without events. Chosen by judgment.
_POLL_INTERVAL_MILLISECONDS = 250


class FileWatcher:
    """Prints the verdict on what `read_submission` returns for the project, whenever `file` is saved."""

    def __init__(
        self, file: Path, read_submission: Callable[[Project], Submission | Verdict], output: Output
    ) -> None:
        self._file, self._read_submission, self._output = file, read_submission, output
        self._session = ValidationSession(Project.find())

    def watch_file(self) -> None:
        """Run until an interrupt or SIGTERM."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for _ in _iterate_saves(self._file):
                start_time = time.perf_counter()
                self._print_verdict()
                self._output.print_message(
                    f"\nValidated in {time.perf_counter() - start_time:.2f} s. Save {self._file} to validate it "
                    "again, or press Ctrl+C to stop.\n",
                    dim=True,
                )
        finally:
            self._session.close()

    def _print_verdict(self) -> None:
        """Print the verdict, or an error that the next save may fix, such as one in ballet.yml."""
        try:
            verdict = self._compute_verdict()
        except (BalletError, OSError) as error:
            self._output.print_message(f"Error: {error}", fg="red")
            print_json_line({"error": str(error)})
        else:
            show_verdict(self._output, verdict)
            print_json_line(verdict.model_dump(mode="json"))

    def _compute_verdict(self) -> Verdict:
        if not self._session.is_valid_for(project := Project.find()):
            self._session.close()
            self._session = ValidationSession(project)
        if isinstance(submission := self._read_submission(self._session.project), Verdict):
            return submission
        with show_progress("Running the features") as self._session.validator.extractor.progress:
            return self._session.validator.validate(submission)


def _iterate_saves(file: Path) -> Iterator[None]:
    """Yield once at the start, and whenever `file` has been written since the previous yield began."""
    # The directory is watched, because many editors replace the file.
    events = watch(
        file.resolve().parent,
        watch_filter=None,
        recursive=False,
        step=_QUIET_PERIOD_MILLISECONDS,
        rust_timeout=_POLL_INTERVAL_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    previous_signature = None
    while True:
        try:
            status = file.stat()
        except FileNotFoundError:  # An editor is replacing it.
            signature = previous_signature
        else:
            signature = status.st_ino, status.st_size, status.st_mtime_ns
        if signature != previous_signature:
            previous_signature = signature
            yield
        else:
            next(events)
