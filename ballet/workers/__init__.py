"""Runs contributed code in worker processes, in a sandbox and under time, memory and output limits.

`host` is the only process supervisor. It runs three kinds of task: extraction jobs (`extractor.Extractor`,
which returns `result.ExtractionResult`), the body of a command (`commands.run_command`), and single function
calls (`manager.WorkerManager.call_function`).

This module imports nothing, so that the host can start before the caller has imported pandas.
"""
