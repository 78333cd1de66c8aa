import pytest

from fewleaf import FewShotClassifier


@pytest.fixture(scope="session")
def classifier(target, tmp_path_factory):
    """It learns the first three photos of each class."""
    paths, file = sorted(target.glob("*/00[012].jpg")), tmp_path_factory.mktemp("trial") / "leaves.fewleaf"
    FewShotClassifier("builtin-small").fit(paths, [path.parent.name for path in paths]).save(file)
    return file
