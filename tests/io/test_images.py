import numpy as np
import pytest
from PIL import Image

from pcbench import InputError
from pcbench.io.images import read_image

GREY = np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", GREY),
        ("a.BMP", np.dstack([GREY] * 3)),
        ("a.png", GREY.astype(np.uint16) * 257),
        ("a.tif", GREY.astype(np.float32) / 255),
    ],
)
def test_every_depth_gives_the_same_grey(name, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), GREY)


def test_an_image_is_upright_and_white_where_transparent(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGBA", (4, 2)).save(tmp_path / "a.png", exif=exif)
    assert read_image(tmp_path / "a.png").tolist() == [[255, 255]] * 4


def test_refuses_cut_and_huge_images(saved, tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.jpg")
    with pytest.raises(InputError, match=r"a\.jpg: is not a whole image"):
        read_image(saved("a.jpg", (tmp_path / "a.jpg").read_bytes()[:-200]))
    for side in (9000, 90_000):
        with pytest.raises(InputError, match="pixels, the limit"):
            read_image(saved("a.pgm", f"P5 {side} {side} 255\n0"))
