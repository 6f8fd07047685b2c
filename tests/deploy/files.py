"""The deployment's files, as data."""

import yaml

from tests.workers import ROOT

DEPLOY = ROOT / "deploy"


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_bytes()))
