import signal
from pathlib import Path

import pytest

REFERENCE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not part of the repository."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip("../shared/data is absent: the reference data's licences keep it out of the repository")
    return REFERENCE_DATA
