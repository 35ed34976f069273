"""Makes docs/report.png: plays 360 trials with scripted models, and photographs their report.

Usage: .venv/bin/python scripts/report_picture.py FOLDER

The run and its report.html stay in FOLDER, which must be new. They are also good for trying a
change to the page. The script needs `chromium`. Reducing the picture to 256 colours afterwards cuts
its size to a third.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/support"))

from browser import browse, chromium  # noqa: E402
from harness import Cli  # noqa: E402
from refunds import run_refunds  # noqa: E402


def main(folder: Path) -> None:
    folder.mkdir()
    cli = Cli(folder, cold=True)
    ran = run_refunds(cli)
    cli("report", ran.dir, "--output", folder / "report.html").passed()
    with chromium() as browser, browse(browser, folder / "report.html") as page:
        page.set_viewport_size({"width": 1280, "height": 796})
        page.screenshot(path=ROOT / "docs/report.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
