"""Importing a model. Scorers that have never run also get the profiles and payments of its history."""

import time
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.kafka.start import skip_history
from pehra.messages.hashing import Hasher
from pehra.model.file import ModelFile, WarmStartState
from pehra.service import keys, manifest, stored
from pehra.service.control import Control
from pehra.service.training import obey_queued_commands
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.stages.warm_start_state import deal

HOW_TO_SHARE_KEY = (
    "For a replay under this deployment's key, run `pehra model export FILE`, then `--save-model FILE`."
)


class Imported(NamedTuple):
    served: bool
    """False if the model waits for a learner."""
    profiles: bool
    weights_only: bool


def import_model(settings: Settings, model: ModelFile, file: Path) -> Imported:
    cluster, origin = Cluster(settings), f"import of {file.name!r}"
    made_with = _settings_behind(model, file, cluster)
    model.check_fits(made_with)
    cluster.prepare()
    if weights_only := manifest.agree(cluster, made_with).fixed["secret"] != model.fingerprint:
        model = _without_hashes(model, cluster)
    control = Control(settings)
    with cluster.reader("learn") as reader:
        checkpoints = stored.Checkpoints(cluster, reader)
    has_scored = control.running("score") or any(map(checkpoints.any_of, (Stream.BY_PAYEE, Stream.PAYMENTS)))
    has_learnt = control.running("learn") or checkpoints.any_of(Stream.LEDGER)

    history, now_ms = None if has_scored else model.warm_start, time.time_ns() // 1_000_000
    if history:
        _refuse_second_history(cluster, history)
        publish(cluster, deal(history, settings, now_ms))
    elif settings.kafka.shadow and not has_scored:
        # The model may know how the earlier payments turned out, which would flatter it in a comparison.
        skip_history(cluster, "score", Stream.TRANSACTIONS, now_ms)
    if not has_learnt:  # The import would otherwise replace a rollback that is still queued.
        obey_queued_commands(cluster)
    served = control.adopt(model.snapshot, origin)
    if not (has_learnt or served):  # So that scorers can serve the model before any learner has started.
        obey_queued_commands(cluster)
    if (history and control.running("score")) or (not has_learnt and control.running("learn")):
        raise PehraError(
            "Pehra was started during the import, and may have read only a part of it. Import again for "
            "the model; for payer profiles, import under another --prefix before anything starts."
        )
    return Imported(served or not has_learnt, history is not None, weights_only)


def _settings_behind(model: ModelFile, file: Path, cluster: Cluster) -> Settings:
    """With no `secret`, the model's key may lie beside it, or be one that this deployment generated."""
    settings = cluster.settings
    if settings.secret or model.fingerprint == keys.UNKEYED:
        return settings
    beside = keys.read_beside(file, settings)
    if beside and Hasher(beside.secret).fingerprint == model.fingerprint:
        return beside
    if key := keys.find(cluster, model.fingerprint):
        return keys.keyed(settings, key)
    raise PehraError(
        "The model was made under another secret. "
        f"Set that `secret`, or copy its key to {keys.key_file(file)}."
    )


def _without_hashes(model: ModelFile, cluster: Cluster) -> ModelFile:
    """What is still true of a model under another key."""
    if cluster.settings.signals.categorical:
        raise PehraError(
            f"The model was made under another key, so it would misread your categories. {HOW_TO_SHARE_KEY}"
        )
    snapshot = structs.replace(model.snapshot, reputations=stored.reputations(cluster).rows)
    return structs.replace(model, snapshot=snapshot, warm_start=None)


def _refuse_second_history(cluster: Cluster, history: WarmStartState) -> None:
    """The first history's payments cannot be taken out of the ledger, so both would be learnt."""
    if (earlier := stored.replayed(cluster)) and earlier.digest != history.digest:
        raise PehraError(
            "An earlier import loaded another history here, and the two would mix. "
            f"{cluster.how_to_start_afresh} and import again."
        )
