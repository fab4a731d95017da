"""Writing a report, and reading its text and plots."""

import base64
import re
from html import unescape
from xml.etree import ElementTree

from shrinkage.report import write_report


def report(model, frame, path, **more):
    write_report(model, frame, path, **more)
    return path.read_text(encoding="utf-8")


def section(page, name):
    """Its text, with a bar between table cells."""
    inner = re.search(f'id="{name}">(.*?)</(section|header)>', page, re.DOTALL)[1]
    return " ".join(unescape(re.sub("<[^>]*>", " ", re.sub("</t[dh]>", "|", inner))).split())


def plots(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,([^"]*)', page)]
