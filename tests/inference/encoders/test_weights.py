import huggingface_hub
import pytest

from inference.encoders.loading import fetch_weights, load_encoder
from inference.errors import ModelError


def _offline(*args, **kwargs):
    raise ConnectionError("no route\nto host")


@pytest.fixture
def downloaded():
    return fetch_weights()


def test_cached_weights_need_no_download(downloaded, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", _offline)
    assert fetch_weights() == downloaded


def test_weights_come_from_the_folder_given(downloaded, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(downloaded)
    assert fetch_weights(tmp_path) == tmp_path / "model.safetensors"


def test_an_empty_folder_is_an_error_even_with_weights_in_the_cache(downloaded, tmp_path):
    with pytest.raises(ModelError, match=r"cannot be read.*COLONOQ_WEIGHTS_DIR"):
        load_encoder(weights_dir=tmp_path)


def test_other_weights_are_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="damaged"):
        fetch_weights(tmp_path)


def test_a_failed_download_says_in_one_line_how_to_supply_a_folder(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", _offline)
    with pytest.raises(ModelError, match="COLONOQ_WEIGHTS_DIR") as raised:
        fetch_weights()
    assert "\n" not in str(raised.value)
