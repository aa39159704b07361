import os
import uuid

import pytest
from hypothesis import settings as hypothesis_settings

from qa_monitor.settings import Settings
from qa_monitor.store.database import open_database
from tests.postgres import PostgresServer

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_site_settings(tmp_path_factory):
    """Tests never see the settings or data of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("QA_MONITOR_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data", time_zone="UTC", dicom_port=0, web_port=0, quiet_seconds=0, workers=1)


@pytest.fixture
def db(settings):
    """An empty SQLite database."""
    database = open_database(settings)
    yield database
    database.engine.dispose()


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database(f"test_{uuid.uuid4().hex}")


@pytest.fixture(params=["sqlite", "postgres"])
def any_db(request, settings):
    """An empty database of each kind in turn."""
    if request.param == "postgres":
        settings = Settings(data_dir=settings.data_dir, database_url=request.getfixturevalue("postgres_url"))
    database = open_database(settings)
    yield database
    database.engine.dispose()
