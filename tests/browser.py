"""Opening a page in headless Chromium, at a given width."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    "--hide-scrollbars",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
# The pages are framed because a window cannot be as narrow as a phone, and because they allow no script of their own.
PROBE = """<script>
onload = () => document.body.append(Object.assign(document.createElement("pre"), {textContent: JSON.stringify(
  [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, height = page.documentElement.scrollHeight, text = page.body.innerText;
    page.querySelectorAll("details").forEach(fold => fold.open = true);
    return {
      text, height, width: page.documentElement.scrollWidth,
      tags: [...new Set([...page.querySelectorAll("*")].map(element => element.localName))],
      images: [...page.images].map(image => image.naturalWidth && image.clientWidth),
      requests: frame.contentWindow.performance.getEntriesByType("resource").map(entry => entry.name),
    };
  }))}));
</script>"""


def chromium(frames, *flags):
    """Run it on (path, width, height) frames, and return what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        outer = Path(folder, "outer.html")
        tags = (f'<iframe src="{p.as_uri()}" width={w} height={h} frameborder=0></iframe>' for p, w, h in frames)
        outer.write_text(f'<!doctype html><body style="margin:0">{"".join(tags)}{PROBE}')
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder}/profile", *flags, outer.as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def measure(pages):
    """For each (path, width): its visible text, size, tags, images' widths (0 if broken) and requests."""
    dom = chromium([(path, width, 600) for path, width in pages], "--dump-dom")
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
