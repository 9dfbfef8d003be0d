"""`pehra model`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pehra.cli.options import QUEUED, AsJson, Bootstrap, Config, Prefix, Shadow, control, kafka_settings
from pehra.errors import PehraError
from pehra.plurals import counted

model = Typer(help="See, save, pause and roll back the model.")

Which = Annotated[int | None, Option(help="One from `pehra model list`.", show_default="the current model")]


@model.command("list")
def list_(
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """List the versions that you can go back to."""
    from pehra.cli.model_tables import history_as_json, print_history
    from pehra.service import stored

    cluster = control(config, bootstrap, prefix, shadow).cluster
    state = stored.trainer_checkpoint(cluster)
    queued = [command for _, command in stored.inbox(cluster, state).since(0)]
    if as_json:
        print(history_as_json(state, queued))
    else:
        print_history(state, queued, cluster.settings)


@model.command()
def show(
    file: Annotated[Path | None, Argument(help="A model file, in place of the live model.")] = None,
    version: Which = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Say in plain words what the model has learnt."""
    from pehra.cli.model_tables import print_model
    from pehra.model.file import ModelFile, read_model

    if file and version is not None:
        raise PehraError("A file holds one model. Give the file or --version, not both.")
    if file:
        print_model(read_model(file), kafka_settings(config, bootstrap, prefix, shadow))
        return

    from pehra.service import stored

    cluster = control(config, bootstrap, prefix, shadow).cluster
    print_model(ModelFile.of(cluster.settings, stored.snapshot(cluster, version)), cluster.settings)


@model.command()
def export(
    file: Path,
    version: Which = None,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Write weights, optimiser state and reputations to a file."""
    from pehra.model.file import ModelFile, write_model
    from pehra.service import keys, stored
    from pehra.service.manifest import with_secret

    cluster = control(config, bootstrap, prefix, shadow).cluster
    settings = with_secret(cluster)
    if version is None and not cluster.settings.secret and not stored.trainer_checkpoint(cluster).version:
        keys.write_beside(file, settings)  # A replay for this deployment's warm start needs only the key.
        raise PehraError(f"{stored.NO_MODEL} Only the key was written, to {keys.key_file(file)}.")
    snapshot = stored.snapshot(cluster, version)
    write_model(file, ModelFile.of(settings, snapshot))
    reputations = counted(len(snapshot.reputations), "reputation")
    print(f"Wrote the model and {reputations} to {file}, with no payer profiles.")
    if not cluster.settings.secret:
        keys.write_beside(file, settings)
        print(f"Its key is in {keys.key_file(file)}. Another deployment needs both to import it.")


@model.command("import")
def import_(
    file: Path,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Go on from a model file. Before the scorers' first start, this loads payer profiles too."""
    from pehra.cli.model_tables import print_unused
    from pehra.kafka.cluster import Cluster
    from pehra.model.file import read_model
    from pehra.service.manifest import completed
    from pehra.service.warm_start import HOW_TO_SHARE_KEY, import_model

    given, saved = kafka_settings(config, bootstrap, prefix, shadow), read_model(file)
    settings = completed(Cluster(given))
    imported = import_model(settings, saved, file)
    reputations = counted(len(saved.snapshot.reputations), "reputation")
    what = "The model's weights" if imported.weights_only else f"The model and its {reputations}"
    print(f"{what} are in place." if imported.served else QUEUED)
    if imported.weights_only:
        print(f"Its key is another, so the deployment keeps its own reputations. {HOW_TO_SHARE_KEY}")
    elif not saved.warm_start:
        print("The file has no payer profiles; only `replay --save-model` saves them.")
    elif imported.profiles:
        print(
            f"So are {saved.warm_start.payers:,} payer profiles and the review threshold. Start the scorers."
        )
    else:
        print("Scorers have run here already, so they keep their own payer profiles and thresholds.")
    print_unused(saved, settings)


@model.command()
def pause(
    config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None, shadow: Shadow = None
) -> None:
    """Hold weights and reputations still. Labels that come meanwhile are never learnt."""
    done = control(config, bootstrap, prefix, shadow).pause(on=True)
    print("Learning is paused. Scoring goes on, with the model as it is." if done else QUEUED)


@model.command()
def resume(
    config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None, shadow: Shadow = None
) -> None:
    """Learn again."""
    print("Learning has resumed." if control(config, bootstrap, prefix, shadow).pause(on=False) else QUEUED)


@model.command()
def rollback(
    version: Annotated[int, Argument(help="One from `pehra model list`.")],
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Go back to a version's weights, optimiser state and reputations."""
    from pehra.service import stored

    controls = control(config, bootstrap, prefix, shadow)
    done = controls.adopt(stored.snapshot(controls.cluster, version), f"rollback to {version}")
    undo = "The model that it replaced is in `pehra model list`."
    print(
        f"Rolled back to version {version}, which is published under a new number. {undo}" if done else QUEUED
    )
