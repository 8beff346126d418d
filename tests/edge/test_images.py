"""Any file becomes upright 8-bit RGB."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from lightdet import InputError
from lightdet_edge.images import find_images, read_image
from support.datasets import picture, put

T = Image.Transpose
STORED_AS = {2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE, 6: T.ROTATE_90}
STORED_AS |= {7: T.TRANSVERSE, 8: T.ROTATE_270}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation(orientation, suffix, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    options = {"quality": 98, "subsampling": 0} if suffix == "jpg" else {}
    picture("a").transpose(STORED_AS[orientation]).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}").astype(int), picture("a"), atol=8)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "png"), ("CMYK", "jpg")]
)
def test_colour_modes(mode, suffix, tmp_path):
    grey = picture("a").convert("L")
    grey.convert(mode).save(tmp_path / f"a.{suffix}", quality=98)
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}").astype(int), grey.convert("RGB"), atol=8)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_scaled_and_not_clipped(suffix, tmp_path):
    grey = picture("a").convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), grey.convert("RGB"))


def test_a_file_that_is_no_image_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.jpg: not a JPEG"):
        read_image(put(tmp_path / "a.jpg", "<html>"))


def test_folders_are_searched_without_their_clutter(tmp_path):
    for name in ("b.JPG", "deep/a.png", "._b.JPG", ".hidden/c.png", "notes.txt"):
        put(tmp_path / name, "")
    assert find_images(tmp_path) == [tmp_path / "b.JPG", tmp_path / "deep/a.png"]
