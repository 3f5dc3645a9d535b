"""The real settings, in a data folder of the tests' own."""

import atexit
import os
import shutil
import tempfile

from tests.servers import PostgreSQL

for _name in [name for name in os.environ if name.startswith("COLONOQ_")]:
    if not _name.startswith("COLONOQ_TEST_") and _name != "COLONOQ_WEIGHTS_DIR":
        del os.environ[_name]
for _name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
    os.environ.pop(_name, None)
os.environ["COLONOQ_DATA_DIR"] = tempfile.mkdtemp(prefix="colonoq-tests-")
atexit.register(shutil.rmtree, os.environ["COLONOQ_DATA_DIR"], ignore_errors=True)

# The first test that needs a database starts it (see conftest.py).
postgresql = PostgreSQL() if os.environ.get("COLONOQ_TEST_DATABASE") == "postgresql" else None
if postgresql:
    os.environ["DATABASE_URL"] = postgresql.url()

from colonoq_web.settings import *  # noqa: E402, F403
from colonoq_web.settings import DATA_DIR, DATABASES  # noqa: E402

if not os.environ.pop("DATABASE_URL", None):
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIR / "test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
