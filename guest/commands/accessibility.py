# Prints the desktop's accessibility tree as JSON. With the argument "terminal", only the text of the focused terminal.
import json
import sys

import pyatspi

MAX_DEPTH = 50
MAX_CHILDREN = 1024
MAX_CELLS = 5000
ANSWER_MS = 15_000


def ask(question, default=None):
    """A window may close while it is read, and most elements lack most interfaces."""
    try:
        return question()
    except Exception:
        return default


def has(element, state):
    return element is not None and element.getState().contains(state)


def text_of(element):
    return element.queryText().getText(0, -1).replace("\ufffc", "")


def cells_on_screen(element):
    """A spreadsheet has billions of children. Each is gone seconds after it was asked for, so they come one by one."""
    table, area = element.queryTable(), element.queryComponent()
    x, y, width, height = area.getExtents(pyatspi.WINDOW_COORDS)
    corner = area.getAccessibleAtPoint(x + 2, y + 2, pyatspi.WINDOW_COORDS)
    _, top, left = ask(lambda: corner.get_table_cell().get_position(), (0, 0, 0))
    count = 0
    for row in range(top, table.nRows):
        before = count
        for column in range(left, table.nColumns):
            cell = table.getAccessibleAt(row, column)
            if not has(cell, pyatspi.STATE_SHOWING):
                break
            count += 1
            yield cell
        if count == before or count > MAX_CELLS:
            break


def children_of(element):
    count = element.childCount
    if (count > MAX_CHILDREN or count < 0) and "Table" in element.get_interfaces():
        return cells_on_screen(element)
    return (element[index] for index in range(min(count, MAX_CHILDREN)))


def describe(element, depth):
    interfaces = element.get_interfaces()
    states = [state.value_nick.replace("-", "_") for state in element.getState().get_states()]
    node = {"role": element.getRoleName(), "name": element.name or "", "states": states}
    node["attributes"] = element.get_attributes() or {}
    node["interfaces"] = interfaces
    if "showing" in states and "visible" in states and "Component" in interfaces:
        node["box"] = list(element.queryComponent().getExtents(pyatspi.DESKTOP_COORDS))
    if "Text" in interfaces:
        node["text"] = ask(lambda: text_of(element), "")
    if "Value" in interfaces:
        value = element.queryValue()
        names = {"value": "currentValue", "min": "minimumValue", "max": "maximumValue", "step": "minimumIncrement"}
        node["value"] = {key: str(ask(lambda: getattr(value, name), "")) for key, name in names.items()}
    if "Action" in interfaces:
        action = element.queryAction()
        parts = action.getName, action.getDescription, action.getKeyBinding
        node["actions"] = ask(lambda: [[part(i) or "" for part in parts] for i in range(action.nActions)], [])
    read_children = lambda: [ask(lambda: describe(child, depth + 1)) for child in children_of(element)]
    node["children"] = list(filter(None, ask(read_children, []))) if depth < MAX_DEPTH else []
    return node


def focused_terminal(desktop):
    is_wanted = lambda element: element.getRoleName() == "terminal" and has(element, pyatspi.STATE_FOCUSED)
    for app in desktop:
        for window in ask(lambda: list(app) if "terminal" in app.name.lower() else [], []):
            terminal = has(window, pyatspi.STATE_ACTIVE) and pyatspi.findDescendant(window, is_wanted)
            if terminal not in (None, False):
                return text_of(terminal).rstrip()


# By default a busy application is left out of the tree after 0.8 seconds.
pyatspi.setTimeout(ANSWER_MS, ANSWER_MS)
desktop = pyatspi.Registry.getDesktop(0)
# Without a main loop, libatspi otherwise asks again for what each application has sent it in one piece.
desktop.set_cache_mask(pyatspi.Atspi.Cache.DEFAULT)
json.dump(focused_terminal(desktop) if sys.argv[1:] == ["terminal"] else describe(desktop, 0), sys.stdout)
