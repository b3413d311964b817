import pytest

import cartcast
from tests.support import SHARED


@pytest.fixture(scope="session")
def ga4_shop(tmp_path_factory):
    """Google's sample shop, trained on the days before 2021-01-06. Only read it."""
    shop = cartcast.init(tmp_path_factory.mktemp("ga4"), timezone="UTC", currency="USD")
    shop.load(SHARED / "data" / "ga4-shop")
    shop.train(until="2021-01-06")
    return shop
