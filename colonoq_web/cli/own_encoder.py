"""Finding the encoder of a model for the commands that need no database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colonoq_web import environment
from inference.errors import ModelError

if TYPE_CHECKING:
    from inference.quality.model import QualityModel

EncoderOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The encoder's folder, if the model reads an own encoder."),
]


def own_encoder_folder(
    model: "QualityModel", model_folder: Path | None, given: Path | None
) -> Path | None:
    """None for a model that reads the default encoder."""
    from inference.encoders.folder import read_encoder_folder
    from inference.quality.model import load_model

    folder = given
    if folder is None:
        if model_folder is None or model.encoder == load_model().encoder:
            return None
        # The installation that the model lies in, and then this one.
        installations = (model_folder.resolve().parent.parent, environment.DATA_DIR)
        places = (each / "encoders" / model.encoder.key for each in installations)
        if (folder := next(filter(Path.is_dir, places), None)) is None:
            raise ModelError(
                f"The model reads the encoder {model.encoder}, which was not found. "
                "Name its folder with --encoder DIR."
            )
    if (found := read_encoder_folder(folder).id) != model.encoder:
        raise ModelError(
            f"The model {model.name} reads the encoder {model.encoder}, but {folder} holds "
            f"{found}. Give a model together with the encoder that it was fitted on."
        )
    return folder
