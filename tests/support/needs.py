import os

import pytest


def missing(reason):
    """Skip for want of a service or corpus. In CI, where everything is installed, fail."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason)
    pytest.skip(reason)
