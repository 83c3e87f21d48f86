# Prints the desktop's accessibility tree as JSON. With the argument "terminal", only the text of the focused terminal.
import json
import sys

import pyatspi

MAX_DEPTH = 50
MAX_CHILDREN = 1024
MAX_CELLS = 5000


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
    """A spreadsheet has billions of children."""
    table, area = element.queryTable(), element.queryComponent()
    x, y, width, height = area.getExtents(pyatspi.WINDOW_COORDS)
    corner = area.getAccessibleAtPoint(x + 2, y + 2, pyatspi.WINDOW_COORDS)
    _, top, left = ask(lambda: corner.get_table_cell().get_position(), (0, 0, 0))
    cells = []
    for row in range(top, table.nRows):
        count = len(cells)
        for column in range(left, table.nColumns):
            cell = table.getAccessibleAt(row, column)
            if not has(cell, pyatspi.STATE_SHOWING):
                break
            cells.append(cell)
        if len(cells) == count or len(cells) > MAX_CELLS:
            break
    return cells


def children_of(element):
    count = element.childCount
    if (count > MAX_CHILDREN or count < 0) and "Table" in element.get_interfaces():
        return cells_on_screen(element)
    return [element[index] for index in range(min(count, MAX_CHILDREN))]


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
    children = ask(lambda: children_of(element), []) if depth < MAX_DEPTH else []
    node["children"] = list(filter(None, (ask(lambda: describe(child, depth + 1)) for child in children)))
    return node


def focused_terminal(desktop):
    is_wanted = lambda element: element.getRoleName() == "terminal" and has(element, pyatspi.STATE_FOCUSED)
    for app in desktop:
        for window in ask(lambda: list(app) if "terminal" in app.name.lower() else [], []):
            terminal = has(window, pyatspi.STATE_ACTIVE) and pyatspi.findDescendant(window, is_wanted)
            if terminal not in (None, False):
                return text_of(terminal).rstrip()


desktop = pyatspi.Registry.getDesktop(0)
json.dump(focused_terminal(desktop) if sys.argv[1:] == ["terminal"] else describe(desktop, 0), sys.stdout)
