"""The commands and their options. Each imports its own work, so that `halx --help` starts at once."""

from pathlib import Path
from typing import Annotated

import typer

from halx.errors import exit_on_user_error

app = typer.Typer(
    help="From a cohort's FCS files to cell populations and findings.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command("init")
def init_project(
    directory: Annotated[Path, typer.Argument(help="A directory of FCS files.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the drafts.")] = Path(),
) -> None:
    """Draft a config, a sample sheet and a panel from the files. Nothing is overwritten."""
    from halx.cli.drafting.project import draft_project

    with exit_on_user_error():
        next_steps = draft_project(directory, output)
    typer.echo(f"Wrote config.yaml, samples.tsv and panel.tsv in {output.absolute()}.")
    for line in next_steps:
        typer.echo(f"- {line}")
    typer.echo(f"Then: halx run {output / 'config.yaml'}")


@app.command("run", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run_project(
    context: typer.Context,
    config: Annotated[Path, typer.Argument(help="The cohort's config. Snakemake's options may follow it.")],
    directory: Annotated[Path, typer.Option("--directory", help="Where results/ goes.")] = Path(),
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs to a SLURM cluster.")] = False,
) -> None:
    """Run the workflow, or carry on where an interrupted run stopped."""
    from halx.cli.run import run_workflow

    with exit_on_user_error():
        run_workflow(config, directory, slurm, context.args)


@app.command("predict")
def predict_samples(
    model: Annotated[Path, typer.Argument(help="The model.npz of an earlier run.")],
    files: Annotated[list[Path], typer.Argument(help="FCS, gzipped FCS or CSV files.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new directory.")] = Path("predictions"),
    cv_score: Annotated[
        list[float] | None, typer.Option(help="A depth to report; repeat for more. Default: the model's.")
    ] = None,
    batch: Annotated[str | None, typer.Option(help="The files' batch, if the model aligns batches.")] = None,
    compensation: Annotated[
        str | None, typer.Option(help="file, none or a matrix's path. Default: as in training.")
    ] = None,
    gates: Annotated[
        Path | None,
        typer.Option(help="A workspace with these files, if one of the lab's gates is a pre-gate."),
    ] = None,
) -> None:
    """Map new files onto a saved model, with its transforms and pre-gates, and give their outlier fractions."""
    from halx.cli.predict import predict_files

    with exit_on_user_error():
        predict_files(model, files, output, cv_score or [], batch, compensation, gates)
