import pytest

from .native import Native


@pytest.fixture
def native(tools):
    return Native(tools)
