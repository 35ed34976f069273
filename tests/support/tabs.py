"""One way to use a page in Chromium and in Firefox, with real clicks and keys, and to ask what is in view."""

from contextlib import contextmanager

import pytest

from browser import browse, chromium, firefox
from harness import eventually

HEIGHT = 800
# An element is in view if a click near its first corner would reach it: so it is inside the window,
# and neither covered nor scrolled out of its box.
IN_VIEW = """(selector) => [...document.querySelectorAll(selector)].filter((element) => {
  const box = element.getClientRects()[0];
  return box && element.contains(document.elementFromPoint(box.left + 4, box.top + 6));
}).map((element) => element.textContent)"""


class Tab:
    """A subclass has `call`, `goto`, `resize`, `click`, `choose`, `type`, `press` and `reload`."""

    def open(self, path, fragment="", width=1280):
        self.goto("about:blank")
        self.resize(width)
        self.goto(f"{path.as_uri()}#{fragment}" if fragment else path.as_uri())

    def texts(self, selector):
        script = (
            "(selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent)"
        )
        return self.call(script, selector)

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def in_view(self, selector):
        """The texts of the matching elements that the reader can see without scrolling."""
        return self.call(IN_VIEW, selector)

    def boxes(self, selector):
        script = "(it) => [...document.querySelectorAll(it)].map((e) => e.getBoundingClientRect().toJSON())"
        return self.call(script, selector)

    def top(self, selector):
        """How far below the window's top the first matching element is."""
        return self.boxes(selector)[0]["top"]

    def place_of(self, selector):
        """What `top` must equal later if the element has not moved. Pages scroll by whole pixels."""
        return pytest.approx(self.top(selector), abs=1)

    def scroll_to(self, selector):
        self.call("(it) => document.querySelector(it).scrollIntoView({block: 'center'})", selector)

    def travel(self, steps):
        """Go back or forward in the history, and wait until the page has followed."""
        script = """(steps) => {
          window.arrived = false;
          addEventListener("popstate", () => (window.arrived = true), { once: true });
          history.go(steps);
        }"""
        self.call(script, steps)
        eventually(lambda: self.call("() => window.arrived"))


class ChromiumTab(Tab):
    def __init__(self, page):
        self.page = page
        self.call, self.goto, self.reload = page.evaluate, page.goto, page.reload
        self.click, self.choose = page.click, page.select_option
        self.type, self.press = page.keyboard.type, page.keyboard.press

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})


class FirefoxTab(Tab):
    def __init__(self, driver):
        self.driver = driver
        self.goto, self.reload = driver.get, driver.refresh

    def call(self, function, argument=None):
        return self.driver.execute_script(f"return ({function})(arguments[0])", argument)

    def resize(self, width):
        """Firefox makes no window narrower than 500 pixels, which still gets the phone's layout."""
        self.driver.set_window_size(width, HEIGHT + 100)

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def choose(self, selector, value):
        self.click(f'{selector} option[value="{value}"]')

    def type(self, text):
        self.driver.switch_to.active_element.send_keys(text)

    def press(self, key):
        from selenium.webdriver import Keys

        self.type(getattr(Keys, key.upper()))


@contextmanager
def open_tab(name, path):
    """A tab of the browser `name` at the page `path`, which is the only page that it may load."""
    if name == "firefox":
        with firefox() as driver:
            yield FirefoxTab(driver)
    else:
        with chromium() as browser, browse(browser, path) as page:
            yield ChromiumTab(page)
