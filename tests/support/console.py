"""Finding things in the console as a user does: by their role and their name."""

from itertools import cycle
from urllib.parse import urlsplit

from playwright.sync_api import expect

PHONE = {"width": 390, "height": 740}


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
    page.locator("summary", has_text="Predict for a file").evaluate("s => s.parentNode.open = true")
    field(page, "Files of rows").set_input_files(file)


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value.path()


def numbers(locator):
    expect(locator.first).to_be_visible()
    return [float(text.replace(",", "").rstrip("%")) for text in locator.all_inner_texts()]


def shown_prediction(page):
    return numbers(page.locator(".answer strong").first)[0]


def bars(scope):
    """Each bar's label by its name, from the top."""
    expect(scope.locator(".bar-list")).to_be_visible()
    rows = scope.locator(".bar-list li")
    return dict(
        rows.evaluate_all("rows => rows.map(r => [r.firstChild.title, r.lastChild.innerText])")
    )


def open_everything(page):
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")


def fits_the_screen(page):
    open_everything(page)
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def lose_one_reply(page, pattern):
    """The next such POST is carried out, and the browser never hears so."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def balance(context, apis):
    """Send the browser's calls to each API process in turn, as a load balancer would."""
    turns = cycle(apis)

    def forward(route):
        url = urlsplit(route.request.url)
        route.continue_(url=url._replace(netloc=urlsplit(next(turns).url).netloc).geturl())

    if len(apis) > 1:
        context.route("**/v1/**", forward)
