from colonoq_web.analysis.models import StoredEncoder
from tests.web import factories
from tests.web.routes.roles import ADMIN, MANAGE

ROUTES = {
    "encoder": {"GET": MANAGE},
    "adopt-encoder": {"POST": ADMIN},
    "stop-encoder": {"POST": ADMIN},
}


def objects(procedure):
    """An own encoder, whose page lists a procedure at the same site because its video is gone."""
    gone = factories.procedure("GG", at=procedure.site, reference=f"{procedure.reference}-2")
    gone.videos.get().original.unlink()
    encoder = StoredEncoder.objects.create(name="own", weights_sha256="0", preprocessing=1, width=4)
    return {"encoder_id": encoder.pk}
