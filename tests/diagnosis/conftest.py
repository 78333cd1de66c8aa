from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def support(target):
    paths = [path for folder in sorted(target.glob("[a-z]*")) for path in sorted(folder.iterdir())[:5]]
    return paths, [path.parent.name for path in paths]


@pytest.fixture(scope="session")
def queries(target, support):
    paths = sorted(set(target.glob("*/*.jpg")) - set(support[0]))
    return paths, [path.parent.name for path in paths]


@pytest.fixture(scope="session")
def fitted(support):
    from fewleaf import FewShotClassifier

    return FewShotClassifier("builtin-small").fit(*support)


@pytest.fixture
def saved(fitted):
    fitted.save("leaves.fewleaf")
    return Path("leaves.fewleaf")
