"""Fixtures that several areas share: real browsers, a real PostgreSQL, and homes to run in.

MLflow's database is made once and the funnel fitted once, and tests copy them.
"""

import os
import shutil

import pytest

from resources.campaigns import describe
from tests.harness import SHOP, TINY, Site

OURS = ("MLFLOW_TRACKING_URI", "ATTRIBUTION_DAG_DASK_ADDRESS", "ATTRIBUTION_DAG_CAMPAIGNS")


def require(found, what):
    """Skip without an outside program, except in CI, which installs them all."""
    if not found:
        stop = pytest.fail if os.environ.get("ATTRIBUTION_DAG_TEST_NO_SKIPS") else pytest.skip
        stop(f"{what} is not available")
    return found


@pytest.fixture(scope="session")
def browser():
    chromium = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A fresh page of a laptop's size."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    yield context.new_page()
    context.close()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = require(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    from tests.firefox import launch

    with launch(program, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture
def postgres_url():
    """The SQLAlchemy URL of a database that tests may write to."""
    return require(os.environ.get("ATTRIBUTION_DAG_TEST_POSTGRES"), "PostgreSQL")


@pytest.fixture(scope="session", autouse=True)
def no_outside_servers():
    """Whoever runs the tests may have a team's servers in their environment."""
    with pytest.MonkeyPatch.context() as patch:
        for name in OURS:
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def new_site(tmp_path_factory):
    """Make a site whose MLflow database has its tables, and nothing in them."""
    from resources.tracking.connection import tracking_uri

    template = Site(tmp_path_factory.mktemp("template"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ATTRIBUTION_DAG_HOME", str(template.home))
        tracking_uri()

    def make(like=template):
        folder = tmp_path_factory.mktemp("site")
        return Site(shutil.copytree(like.folder, folder, dirs_exist_ok=True))

    return make


def enter(site, monkeypatch):
    monkeypatch.setenv("ATTRIBUTION_DAG_HOME", str(site.home))
    monkeypatch.chdir(site.folder)
    return site


@pytest.fixture
def site(new_site, monkeypatch):
    """A new home and a six-row log."""
    site = enter(new_site(), monkeypatch)
    site.write("tiny.csv", TINY)
    return site


@pytest.fixture(scope="session")
def shop_log():
    from attribution_dag.simulation.worlds import simulate

    return simulate("random", 1200, seed=1, truth=False).events


@pytest.fixture(scope="session")
def add_shop(shop_log):
    def add(site):
        site.write("data/events.csv", shop_log.to_csv(index=False))
        site.write("shop.toml", SHOP)
        return site

    return add


@pytest.fixture(scope="session")
def fitted(new_site, add_shop):
    """The campaign `shop` after one uninterrupted run of the whole pipeline. Do not change it."""
    site = add_shop(new_site())
    site.command("run", "--config", "shop.toml")
    return site


@pytest.fixture
def shop(fitted, new_site, monkeypatch):
    """A copy of that to change."""
    return enter(new_site(like=fitted), monkeypatch)


@pytest.fixture
def watching(site):
    """A campaign that runs when files land in `drop`."""
    text = "[input]\nfiles = ['drop/*']\n[refit]\nwatch = true\nquiet_seconds = 0.5"
    return describe(site.write("shop.toml", text))
