"""What analysis made of a video, and the crops that a site's managers have saved."""

from pathlib import Path

from django.db import models

from colonoq_web.accounts.models import Site
from colonoq_web.procedures.models import Procedure, Video
from inference.encoder_id import EncoderId
from inference.features import is_whole
from inference.pictures import CHECK_VERSION

SIMULATED_FOLDER = "simulated"  # the demo's, which holds placeholders and no recorded picture


def own_features_name(encoder_key: str) -> str:
    return f"features-{encoder_key}.safetensors"


class Extraction(models.Model):
    """The files that one pass over a video produced."""

    video = models.OneToOneField(Video, models.CASCADE, related_name="extraction")
    folder_name = models.CharField(max_length=100)
    field_of_view = models.JSONField()
    copies_pauses = models.JSONField(default=list)  # that only other files of this footage show
    # The CHECK_VERSION that its pictures, and its video's full-rate copy, have passed. The default
    # is the database's own, so that it holds for a worker that has not been upgraded too.
    pictures_version = models.PositiveSmallIntegerField(db_default=0, default=0)
    full_rate_version = models.PositiveSmallIntegerField(db_default=0, default=0)
    # The features were cut from one place throughout, and the picture did not stay there.
    missed_layout_change = models.BooleanField(db_default=False, default=False)

    def __str__(self) -> str:
        return f"extraction of video {self.video_id}"

    @property
    def pictures_are_checked(self) -> bool:
        return self.pictures_version >= CHECK_VERSION or self.folder_name == SIMULATED_FOLDER

    @property
    def full_rate_is_checked(self) -> bool:
        return self.full_rate_version >= CHECK_VERSION or self.folder_name == SIMULATED_FOLDER

    @property
    def folder(self) -> Path:
        return self.video.folder / self.folder_name

    @property
    def features(self) -> Path:
        return self.folder / "features.safetensors"

    def has_whole_features(self) -> bool:
        return is_whole(self.features)

    def features_by(self, own_encoder: EncoderId) -> Path:
        return self.folder / own_features_name(own_encoder.key)

    @property
    def review_copy(self) -> Path:
        return self.folder / "review.mp4"

    @property
    def layout_picture(self) -> Path:
        return self.folder / "layout.jpg"


class Copy(models.Model):
    """A video whose features show nothing that its procedure's other videos lack. It is no part."""

    video = models.OneToOneField(Video, models.CASCADE, primary_key=True, related_name="copy")
    procedure = models.ForeignKey(Procedure, models.CASCADE, related_name="copies")
    originals = models.JSONField()  # the ids of the videos that are counted in its place
    # If it came before them: the video and offset at which they show its start, and its end.
    replaced_span = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"video {self.video_id} as a copy"


class SiteCrop(models.Model):
    """The field of view for a site's future recordings of one frame size."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="crops")
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    field_of_view = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["site", "width", "height"], name="one_crop_per_size")
        ]

    def __str__(self) -> str:
        return f"crop for {self.width} by {self.height} at site {self.site_id}"
