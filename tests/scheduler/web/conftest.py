import contextlib

import pytest

from tests.support.web import AWKWARD, SampleCloud, serving


@pytest.fixture(scope="package")
def cloud():
    cloud = SampleCloud(awkward=AWKWARD)
    with contextlib.closing(cloud.ledger):
        yield cloud


@pytest.fixture(scope="package")
def site(cloud):
    with serving(cloud) as site:
        yield site
