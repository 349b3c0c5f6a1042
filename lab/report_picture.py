"""Makes the README's picture from a report, such as the one that `make demo` leaves."""

from __future__ import annotations

import argparse
from pathlib import Path

from lab.browser import browser
from lab.host import CHECKOUT

DEMO_REPORT = CHECKOUT / "metalwake-report.html"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.report_picture", description=__doc__)
    parser.add_argument("report", type=Path, nargs="?", default=DEMO_REPORT)
    parser.add_argument("picture", type=Path, nargs="?", default=CHECKOUT / "docs/report.png")
    parser.add_argument("--dark", action="store_true")
    arguments = parser.parse_args()
    if not arguments.report.is_file():
        parser.error(f"There is no report at {arguments.report}. Run make demo first.")
    with browser() as page:
        page.open(arguments.report, dark=arguments.dark, scale=1.5)
        arguments.picture.write_bytes(page.screenshot(down_to="#machines"))
    print(arguments.picture)


if __name__ == "__main__":
    main()
