"""A Snakemake logger plugin: a bar for the jobs, and plain lines for what the user must know."""

import logging
import sys

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from snakemake.cli import main
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry


class LogHandler(LogHandlerBase):
    """Shows a progress bar during a run. For --dry-run, --summary and the like, it prints Snakemake's messages."""

    writes_to_stream, writes_to_file, needs_rulegraph = True, False, False
    has_filter, has_formatter = False, False

    def __post_init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        self._progress_bar = Progress(
            *columns, console=self._console, transient=True, disable=not self._console.is_terminal
        )
        self._task = self._progress_bar.add_task("reading the inputs", total=None)
        self._is_running = False
        self._has_job_error = False
        self._snakemake_errors: list[str] = []
        logging.getLogger("halx.note").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record`, advance the bar, or defer an error of Snakemake's until `close`."""
        event, fields = getattr(record, "event", None), vars(record)
        if "result" in fields:
            self._progress_bar.stop()
            print(record.getMessage())
        elif record.name == "halx.note":
            self._has_job_error |= record.levelno >= logging.ERROR
            self._console.print(record.getMessage())
        elif event == LogEvent.WORKFLOW_STARTED and not self.common_settings.dryrun:
            self._is_running = True
            self._progress_bar.start()
        elif record.levelno >= logging.ERROR:
            self._snakemake_errors.append(self.format(record))
        elif not self._is_running and not record.getMessage().startswith("Assuming unrestricted"):
            print(self.format(record))
        elif event == LogEvent.JOB_INFO:
            self._progress_bar.update(self._task, description=fields["rule_name"])
        elif event == LogEvent.PROGRESS:
            self._progress_bar.update(self._task, completed=fields["done"], total=fields["total"])
            if not self._console.is_terminal:
                self._console.print(self.format(record))
        elif event is None and record.getMessage().startswith("Nothing to be done"):
            self._console.print("Nothing to be done.")

    def close(self) -> None:
        """Stop the bar, and print Snakemake's errors unless a job has reported their cause."""
        self._progress_bar.stop()
        logging.getLogger("halx.note").removeHandler(self)
        while self._snakemake_errors and not self._has_job_error:
            self._console.print(self._snakemake_errors.pop(0).strip())
        super().close()


def run_snakemake() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    LoggerPluginRegistry().register_plugin("snakemake_logger_plugin_halx", sys.modules[__name__])
    main()
