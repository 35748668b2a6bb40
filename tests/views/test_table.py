"""The report's table of cases, by mouse, touch and keyboard."""

import pytest

from tests.views.records import archive, show

LONG = "a-case-with-a-long-name/" * 8
BASE = {LONG: [0], **{f"C-{n:02}": [1] for n in range(60)}}
# Attempt 1 is promoted. Attempt 2 breaks what that fixed, and is rejected, as are the rest.
ATTEMPTS = [{"scores": BASE | {LONG: [1]}, "gain": 0.1}, {"scores": BASE}, *[{"scores": {"C-59": [0]}}] * 20]
RECORD = archive(BASE, ATTEMPTS, deterministic=True)
# Whether a point near each corner of the element shows that element, and nothing that lies over it.
IN_SIGHT = """element => {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return [left + 3, right - 3].every(x => [top + 3, bottom - 3].every(y => element.contains(document.elementFromPoint(x, y))));
}"""


def cases(tab):
    return tab.locator("#heatmap tbody th").all_inner_texts()


def cell(tab, row, column):
    return tab.locator("#heatmap tbody tr").nth(row).locator("td").nth(column)


def press(tab, *keys):
    """Gives the name of what has the focus, which must be in sight after each key."""
    for key in keys:
        tab.keyboard.press(key)
        assert tab.locator(":focus").evaluate(IN_SIGHT), key
    return tab.locator(":focus").evaluate("element => element.ariaLabel ?? element.textContent")


def test_by_mouse(tab, tmp_path):
    show(tab, tmp_path, RECORD)
    tall = cell(tab, 0, 0)
    assert tall.bounding_box()["height"] > 60
    for y in (2, tall.bounding_box()["height"] - 2):
        tall.click(position={"x": 5, "y": y})
        assert tab.inner_text("#panel h3") == f"{LONG}, the base"
        tab.click("#close")
        assert tab.is_hidden("#panel")
    tall.click()
    tab.fill("#find", "C-1")
    assert tab.is_hidden("#panel") and len(cases(tab)) == 10
    tab.fill("#find", "")
    tab.select_option("#show", "worse")
    assert cases(tab) == [LONG, "C-59"], "each only in a rejected attempt, against its own parent"
    tab.select_option("#within", "attempt-2")
    assert cases(tab) == [LONG] and not tab.complaints


def test_back_brings_the_controls_and_the_table_back_together(tab, tmp_path):
    show(tab, tmp_path, RECORD)
    tab.fill("#find", "C-")
    tab.click("#on")
    tab.goto("about:blank")
    tab.go_back()
    assert (tab.input_value("#find"), tab.inner_text("#range")) == ("C-", "26 to 50 of 60")
    tab.click("#heatmap thead a[href='#attempt-22']")
    tab.fill("#find", "C-59")
    tab.go_back()
    assert (tab.input_value("#find"), tab.inner_text("#range")) == ("C-", "26 to 50 of 60")
    tab.go_forward()
    assert (tab.input_value("#find"), cases(tab)) == ("C-59", ["C-59"])


def test_a_link_to_an_attempt_opens_it_on_arrival_and_a_second_time(tab, tmp_path):
    show(tab, tmp_path, RECORD, "#attempt-2")
    for link in ("#heatmap thead a", "#scores a", "#spend a"):
        assert tab.is_visible("#attempt-2[open]")
        tab.click("#attempt-2 summary")
        assert not tab.is_visible("#attempt-2[open]")
        tab.click(f"{link}[href='#attempt-2']")
    assert tab.is_visible("#attempt-2[open]")


@pytest.mark.parametrize("device", ["tab", "phone"])
def test_by_keyboard(request, device, tmp_path):
    tab = request.getfixturevalue(device)
    show(tab, tmp_path, RECORD)
    tab.focus("#show")
    assert press(tab, "Tab") == f"{LONG}, attempt 22. Not run."
    assert press(tab, "Tab") == "Previous", "the table is one stop"
    assert press(tab, "Shift+Tab", "Home", "ArrowRight", "ArrowDown").startswith("C-59, attempt 1. Passes")
    press(tab, "Enter", *["ArrowDown"] * 24)
    assert tab.inner_text("#range") == "26 to 50 of 61" and tab.inner_text("#panel h3") == "C-23, attempt 1"
    assert press(tab, "End", *["ArrowLeft"] * 20, *["ArrowUp"] * 24).startswith("C-59, attempt 2.")
    assert press(tab, "Tab") == "Close"
    assert press(tab, "Escape").startswith("C-59, attempt 2.") and tab.is_hidden("#panel")
    assert press(tab, "Control+End").startswith("C-58, attempt 22.")
    assert press(tab, "PageUp", "PageUp", "PageUp", "ArrowUp") == "22"
    tab.keyboard.press("Enter")
    assert tab.is_visible("#attempt-22[open]") and not tab.complaints


def test_by_touch_on_a_narrow_screen(phone, tmp_path):
    show(phone, tmp_path, RECORD)
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    labels = [label.bounding_box() for label in phone.locator("#scores > text:visible").all()]
    assert labels and all(label["height"] >= 12 for label in labels)
    last = cell(phone, 24, 2)
    last.tap()
    assert min(last.bounding_box()[side] for side in ("width", "height")) >= 36
    assert phone.inner_text("#panel h3") == "C-22, attempt 2"
    for part in (last, phone.locator("#panel"), phone.locator("#heatmap thead a[href='#attempt-2']")):
        assert part.evaluate(IN_SIGHT)
    phone.tap("#close")
    phone.tap("#on")
    assert phone.is_hidden("#panel") and phone.inner_text("#range") == "26 to 50 of 61"


def contrast(element):
    def luminance(colour):
        channels = [int(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(",")]
        red, green, blue = (((each + 0.055) / 1.055) ** 2.4 for each in channels)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    colours = element.evaluate("e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]")
    ink, paper = map(luminance, colours)
    return paper / ink


def test_both_themes_can_be_read(tab, tmp_path):
    show(tab, tmp_path, RECORD)
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        assert (contrast(tab.locator("body")) > 1) == (scheme == "light")
        for part in ("body", "i.pass", "i.part", "i.fail", "i.none"):
            assert not 1 / 4.5 < contrast(tab.locator(part)) < 4.5, (scheme, part)
