"""The files that own encoders need, for storing, the doctor and backups."""

from collections.abc import Iterator

from django.db.migrations.state import ProjectState

from colonoq_web.analysis.models import Embedding, StoredEncoder
from colonoq_web.analysis.models.extraction import own_features_name
from inference.encoder_id import EncoderId
from inference.encoders.folder import ENCODER_FILES, read_encoder_folder
from inference.errors import ModelError
from inference.features import is_whole


def has_its_files(encoder: StoredEncoder) -> bool:
    try:
        return read_encoder_folder(encoder.folder).id == encoder.identity
    except ModelError:
        return False


def lost_embeddings(encoder: StoredEncoder) -> list[Embedding]:
    stored = encoder.embeddings.select_related("extraction__video")
    return [each for each in stored if not is_whole(each.extraction.features_by(encoder.identity))]


def files_of_own_encoders(state: ProjectState) -> set[str]:
    """As paths in the data folder, by the tables of a release that may know no own encoder."""
    return set(_named_in(state)) if ("analysis", "storedencoder") in state.models else set()


def _named_in(state: ProjectState) -> Iterator[str]:
    for encoder in state.apps.get_model("analysis.StoredEncoder").objects.all():
        key = EncoderId(encoder.name, encoder.weights_sha256, encoder.preprocessing).key
        yield from (f"encoders/{key}/{name}" for name in ENCODER_FILES)
        places = encoder.embeddings.values_list("extraction__video__key", "extraction__folder_name")
        for video_key, folder in places:
            yield f"videos/{video_key.hex}/{folder}/{own_features_name(key)}"
