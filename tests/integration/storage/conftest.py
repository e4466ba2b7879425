import pytest
from shop_files import ShopFiles


@pytest.fixture
def shop(tmp_path):
    return ShopFiles(tmp_path)
