"""Making the page of the html export, and reading it."""

from harness import ptsight

ROW_HEIGHT = 19
PROGRAM = """#define KEEP __attribute__((noipa))
volatile long sink;
static inline __attribute__((always_inline)) void add(long n)
{
\tsink += n; /* </script><!-- */
}
KEEP void leaf(long n)
{
\tfor (long i = 0; i < n; i++)
\t\tadd(i);
\tif (n < 0)
\t\tsink = 0;
}
KEEP void heavy(void) { for (int i = 0; i < 300; i++) leaf(1000); sink++; }
KEEP void light(void) { for (int i = 0; i < 1000; i++) leaf(100); sink++; }
int main(void) { light(); heavy(); return 0; }
"""


def show(page, *options, **window):
    ptsight("export", "--format", "html", "-o", "page.html", *options)
    page.open("page.html", **window)


def table(page, selector="#functions"):
    headings, *rows = page.cells(selector)
    return [dict(zip(headings, row)) for row in rows]


def whole_table(page):
    while page.each("#more", "!e.hidden")[0]:
        page.click("#more")
    return table(page)


def number(text):
    return int(text.replace(",", "").replace("\N{MINUS SIGN}", "-") or 0)


def frame(page):
    """Return the name and the total of the frame that the flame graph describes."""
    name, _, figures = page.each("#frame > *")
    return name, number(figures.split()[0])


def chosen(page):
    return page.each("#detail h2", "e.firstChild.data")[0]


def find(page, query):
    page.each("#search", "(e.focus(), e.select())")
    page.type(query)
    page.press("Enter")
