import subprocess
import sys


def test_help_loads_no_heavy_library():
    heavy = ("av", "celery", "django", "numpy", "torch")
    code = f"import sys, colonoq_web.cli; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
