import pytest

from lenscast_ui.dataset.page import DataPage


@pytest.fixture
def settle(qtbot):
    """Waits until a page has saved and shown everything."""
    return lambda page: qtbot.waitUntil(lambda: not page.busy(), timeout=30_000)


@pytest.fixture
def data_page(qtbot, show_page, settle):
    def show(project):
        page = show_page(DataPage, project)
        page.activateWindow()
        qtbot.waitUntil(page.isActiveWindow)
        settle(page)
        return page

    return show
