"""Taking a copy of an encoder folder into the data folder, where every worker finds it."""

import shutil
from dataclasses import asdict

from colonoq_web.analysis.adoption.files import has_its_files
from colonoq_web.analysis.intake import reporting_full_disk
from colonoq_web.analysis.models import StoredEncoder
from inference.atomic import written_by_rename
from inference.encoders.folder import ENCODER_FILES, EncoderFolder
from inference.errors import ModelError


def store_encoder(source: EncoderFolder) -> StoredEncoder:
    """Storing it again mends a copy that has been damaged."""
    encoder = StoredEncoder(**asdict(source.id), width=source.width)
    if not has_its_files(encoder):
        with reporting_full_disk():
            encoder.folder.mkdir(parents=True, exist_ok=True)
            for name in ENCODER_FILES:
                with written_by_rename(encoder.folder / name) as scratch:
                    shutil.copyfile(source.path / name, scratch)
        if not has_its_files(encoder):
            shutil.rmtree(encoder.folder)
            raise ModelError("The encoder changed while it was copied. Let its training end first.")
    defaults = {"width": source.width, "stopped": True}
    return StoredEncoder.objects.get_or_create(**asdict(source.id), defaults=defaults)[0]
