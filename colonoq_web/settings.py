"""Django's settings. What an admin may set comes from `environment`."""

import logging
import os
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from colonoq_web import environment
from colonoq_web.time_zone import time_zone_name

_given = environment.ServerSettings()

# All that ColonoQ writes is patient data or a secret: keep it from other accounts on the machine.
os.umask(0o077)
DATA_DIR = environment.DATA_DIR
DATA_DIR.mkdir(parents=True, exist_ok=True)
# Beside the videos, so that a finished upload is linked into place rather than copied.
FILE_UPLOAD_TEMP_DIR = DATA_DIR / "incoming"
FILE_UPLOAD_TEMP_DIR.mkdir(exist_ok=True)
# Only the view that takes videos, after it has checked the user, lets a request write to disk.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]

# A wheel holds templates/ and static/ inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

SECRET_KEY = environment.secret_key(DATA_DIR)
DEBUG = False

SIMULATED = (DATA_DIR / environment.SIMULATED_MARKER).exists()
if SIMULATED:
    # Browsers share cookies between ports, and the demo must not sign anyone out of the real thing.
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "demo_sessionid", "demo_csrftoken"

PUBLIC_URL = _given.public_url
ALLOWED_HOSTS = [*environment.LOOPBACK_HOSTS]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
PROXIES = _given.proxies

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        # The hash is that of nothing: Plotly adds empty style elements and fills them by script.
        "style-src": ["'self'", "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"],
        "style-src-attr": ["'unsafe-inline'"],
        "img-src": ["'self'", "data:", "blob:"],
        "font-src": ["'self'"],
        "media-src": ["'self'"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "rest_framework",
    "knox",
    "axes",
    "csp",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "colonoq_web.accounts",
    "colonoq_web.procedures",
    "colonoq_web.analysis",
    "colonoq_web.importing",
    "colonoq_web.uploads",
    "colonoq_web.audit",
    "colonoq_web.feedback",
    "colonoq_web.operations",
    "colonoq_web.dashboards",
]
MIDDLEWARE = [
    "colonoq_web.api.errors.keep_one_error_shape",
    "colonoq_web.api.tus.speak_tus",
    "colonoq_web.accounts.middleware.use_public_address",
    "colonoq_web.accounts.middleware.spare_loopback",
    "django.middleware.security.SecurityMiddleware",
    "colonoq_web.accounts.middleware.stop_sparing_loopback",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "colonoq_web.dashboards.common.simulated.label_responses",
    "colonoq_web.accounts.middleware.keep_out_of_caches",
    "colonoq_web.accounts.middleware.refuse_null_characters",
    "colonoq_web.api.bodies.read_chunked_fields",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "colonoq_web.accounts.middleware.extend_active_sessions",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "colonoq_web.dashboards.common.access_logging.AccessLogMiddleware",
    "colonoq_web.dashboards.common.forms.RepeatedFormMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "colonoq_web.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
FORM_RENDERER = "colonoq_web.dashboards.common.forms.BootstrapRenderer"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
STATICFILES_FINDERS = [
    "django.contrib.staticfiles.finders.FileSystemFinder",
    "django.contrib.staticfiles.finders.AppDirectoriesFinder",
    "colonoq_web.dashboards.common.charts.BundleFinder",
]
WHITENOISE_USE_FINDERS = True

_SQLITE = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "colonoq.sqlite3"}
DATABASES: dict[str, Any] = {"default": _given.database or _SQLITE}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        # What is deleted, such as a diagnosis that no longer waits, must leave the file too.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }
else:
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 10)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = _given.redis_url
EMBEDDED_BROKER_FILE = DATA_DIR / "broker.sqlite3"

# None if no mail is sent. Simulated figures must never reach a real inbox.
MAIL = None if SIMULATED else _given.mail

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
_VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": f"{_VALIDATORS}.CommonPasswordValidator"},
    {"NAME": f"{_VALIDATORS}.UserAttributeSimilarityValidator"},
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
    "colonoq_web.accounts.single_sign_on.Backend",
]

# How long a session may be idle; see accounts/middleware.py.
SESSION_COOKIE_AGE = round(60 * _given.idle_minutes)
SESSION_EXPIRE_AT_BROWSER_CLOSE = True

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_PARAMETERS = "colonoq_web.accounts.sign_in.counted_by"
AXES_USERNAME_CALLABLE = "colonoq_web.accounts.sign_in.typed_name"
AXES_LOCKOUT_CALLABLE = "colonoq_web.dashboards.sign_in.locked_out"
AXES_SENSITIVE_PARAMETERS = ["username", "next", "csrfmiddlewaretoken"]
AXES_DISABLE_ACCESS_LOG = True  # Ours has the sign-ins.

OIDC_ISSUER = _given.oidc_issuer
OIDC_RP_CLIENT_ID = _given.oidc_client_id
OIDC_RP_CLIENT_SECRET = _given.oidc_client_secret
OIDC_RP_SCOPES = "openid email profile"
OIDC_USE_PKCE = True
OIDC_TIMEOUT = 10
OIDC_AUTHENTICATION_CALLBACK_URL = "single-sign-on-return"

LANGUAGE_CODE = "en-gb"
TIME_ZONE = time_zone_name()

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "colonoq_web.api.access.BearerToken",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": [
        "colonoq_web.api.access.RoleAllows",
        "colonoq_web.api.access.OnlyKnownNames",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "DEFAULT_THROTTLE_CLASSES": ["colonoq_web.api.access.PerUser"],
    "EXCEPTION_HANDLER": "colonoq_web.api.errors.error_response",
}
REST_KNOX = {"AUTH_HEADER_PREFIX": "Bearer"}
API_REQUESTS_PER_MINUTE = _given.api_requests_per_minute
SPECTACULAR_SETTINGS = {
    "TITLE": "ColonoQ (simulated data)" if SIMULATED else "ColonoQ",
    "DESCRIPTION": "Colonoscopy quality scores. An audit aid, not a diagnostic device.",
    "VERSION": version("colonoq"),
    "SERVE_PERMISSIONS": [
        "rest_framework.permissions.IsAuthenticated",
        "colonoq_web.api.access.OnlyKnownNames",
    ],
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "colonoq_web.api.errors.describe_errors",
    ],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Otherwise the page sends the schema's address to a public validator, and puts links inside
    # buttons, where screen readers cannot use them.
    "SWAGGER_UI_SETTINGS": {"deepLinking": False, "validatorUrl": None},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "private": {
            "class": "colonoq_web.private_logs.PrivateFormatter",
            "format": "%(asctime)s %(levelname)s %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "private"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "colonoq_web": {"level": "INFO"},
        "django.request": {"level": "ERROR"},
        "axes": {"level": "ERROR"},
        # In place of its own handler, which would print a malformed request in full.
        "gunicorn.error": {"handlers": ["stderr"], "propagate": False},
    },
}
logging.captureWarnings(True)  # A decoder's warning can quote what it read.
