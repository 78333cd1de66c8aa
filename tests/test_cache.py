import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from fewleaf.cache import Cache, key_of
from fewleaf.files import atomic, write_text

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_the_cache_stays_under_its_limit_and_evicts_the_oldest(monkeypatch):
    monkeypatch.setenv("FEWLEAF_CACHE_GB", "0.005")
    cache = Cache("features")
    for number in range(100):
        cache.put({key_of(number): os.urandom(100_000)})
        assert cache.path.stat().st_size <= 5_000_000
    assert cache.holds([key_of(0), key_of(99)]) == {key_of(99)}


@pytest.mark.parametrize(
    "damage", [lambda b: b.replace(b"value", b"vAlue"), lambda b: b[:20_000], lambda b: b"x" * 999]
)
def test_damage_is_a_miss_and_heals(damage):
    cache = Cache("features")
    cache.put({b"key": b"the value"})
    cache.path.write_bytes(damage(cache.path.read_bytes()))
    assert cache.get([b"key"]) == {}
    cache.put({b"key": b"again"})
    assert cache.get([b"key"]) == {b"key": b"again"}


def test_a_cache_that_cannot_be_written_is_a_miss(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEWLEAF_CACHE", str(tmp_path / "file" / "cache"))
    Cache("features").put({b"key": b"value"})
    assert Cache("features").get([b"key"]) == {}


def test_writers_share_a_cache():
    entries = {key_of(number): os.urandom(5000) for number in range(60)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda item: Cache("features").put(dict([item])), entries.items()))
    assert Cache("features").get(list(entries)) == entries


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text("kept", "old")
    with pytest.raises(OSError, match="space"), atomic("kept") as scratch:
        scratch.write_text("half")
        raise OSError("No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]
