"""Finding things in the console as a user does: by their role and their name."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 740}
PATIENCE_MS = 60_000
_SERIOUS_VIOLATIONS = """async options => (await axe.run({...options, resultTypes: ["violations"]}))
    .violations.filter(rule => ["serious", "critical"].includes(rule.impact))
    .flatMap(rule => rule.nodes.map(node => [rule.id, node.html]))"""


def open_window(browser, service):
    window = browser.new_context(base_url=service.url, viewport={"width": 1200, "height": 900})
    window.set_default_timeout(PATIENCE_MS)
    return window


@contextmanager
def watched_tab(window):
    """A tab that fails its test if a script throws, or the page breaks its own policy."""
    faults = []

    def logged(message):
        # The browser also logs each refusal and lost reply, which the console is there to show.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with window.new_page() as tab:
        tab.on("pageerror", faults.append)
        tab.on("console", logged)
        yield tab
    assert faults == []


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def visit(page, path):
    page.goto(f"/#/{path}")
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("main:not([aria-busy]) h1")).to_be_visible()


def upload(page, *files):
    visit(page, "upload")
    field(page, "Files").set_input_files(files)
    button(page, "Upload and read").click()


def choose_rows(page, file):
    """In the form that predicts for a file."""
    field(page, "Files of rows").set_input_files(file)


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value.path()


def numbers(locator):
    """The one that each element begins with."""
    expect(locator.first).to_be_visible()
    texts = [text.split()[0] for text in locator.all_inner_texts()]
    return [float(text.replace(",", "").rstrip("%")) for text in texts]


def shown_prediction(page):
    return numbers(page.locator(".answer strong").first)[0]


def bars(scope):
    """Each bar's label by its name, from the top."""
    expect(scope.locator(".bar-list")).to_be_visible()
    rows = scope.locator(".bar-list li")
    texts = "rows => rows.map(row => [row.firstChild.innerText, row.lastChild.innerText])"
    return dict(rows.evaluate_all(texts))


def open_everything(page):
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")


def fits_the_screen(page):
    open_everything(page)
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def serious_violations(page, **options):
    """What axe-core finds."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    return page.evaluate(_SERIOUS_VIOLATIONS, options)


def assert_suits_everyone(page):
    """On a phone, and to axe-core."""
    page.set_viewport_size(PHONE)
    assert fits_the_screen(page)
    assert serious_violations(page) == []


def lose_one_reply(page, pattern):
    """The next such POST is carried out, and the browser never hears so."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def hold_one_request(page, pattern):
    """The next such request waits for a call of the result."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)

    def release():
        while not held:
            page.wait_for_timeout(20)
        held[0].fallback()

    return release
