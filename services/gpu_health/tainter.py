"""Keeps the GPU fault taint in step with the Node conditions: the keeper without the history, as 0.1.0 started it."""

from __future__ import annotations

import argparse

from .keeper import serve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", help="default: the pod's own account")
    serve(parser.parse_args().kubeconfig, taint=True, namespace=None)


if __name__ == "__main__":
    main()
