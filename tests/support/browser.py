"""Opens a page in the system's own Chromium or Firefox, which reach no network.

The drivers are imported on first use, since every pytest worker imports this module.
"""

import shutil
from contextlib import contextmanager

from harness import ROOT, need, need_program

FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}


def expect(subject):
    """Playwright's `expect`, with a timeout that suits a busy machine."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=30_000)
    return sync_api.expect(subject)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    need_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        yield browser
        browser.close()


@contextmanager
def browse(browser, path, width=1280):
    """The page must ask for nothing but itself, and log no error or console message."""
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    requests, errors = set(), []
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert (requests, errors) == ({path.as_uri()}, [])


def firefox():
    """A Selenium driver, because Playwright drives only a Firefox of its own."""
    from selenium import webdriver

    need_program("firefox")
    driver = ROOT / ".tools/conda/bin/geckodriver"
    need(driver.exists(), "geckodriver in .tools/conda, as .ci/run installs it")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    for name, value in FIREFOX_SETTINGS.items():
        options.set_preference(name, value)
    # With the driver's path given, Selenium neither downloads anything nor reports its use.
    return webdriver.Firefox(options=options, service=webdriver.FirefoxService(str(driver)))
