"""Decoding images as they are really saved, and embedding them as an encoder's files say."""

import pickle
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from jointfit import InputError, fetch_encoder
from jointfit.data.images import ImageCell, decode
from tests.support.images import PREPROCESSOR, SIDE, image_encoder_folder, picture, saved

UPRIGHT = decode(picture(0, size=(48, 32)))


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(UPRIGHT.rotate(90, expand=True), kind, exif=exif, quality=100)


def see_through(mode):
    """Black under the transparent half, as editors leave it."""
    image = Image.new(mode, UPRIGHT.size)
    return saved(image, transparency=0) if mode == "P" else saved(image)


GREY = UPRIGHT.convert("L")
WHITE = Image.new("RGB", UPRIGHT.size, "white")
FORMS = {
    "webp": (saved(UPRIGHT, "WEBP", lossless=True), UPRIGHT),
    "progressive": (saved(UPRIGHT, "JPEG", quality=100, progressive=True), UPRIGHT),
    "two frames": (
        saved(UPRIGHT, "MPO", quality=100, save_all=True, append_images=[WHITE]),
        UPRIGHT,
    ),
    "cmyk": (saved(UPRIGHT.convert("CMYK"), "JPEG", quality=100), UPRIGHT),
    "grey": (saved(GREY), GREY),
    "16-bit": (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY),
    "1-bit": (saved(WHITE.convert("1")), WHITE),
    **{f"turned {kind}": (turned(kind), UPRIGHT) for kind in ("JPEG", "PNG", "WEBP")},
    **{f"transparent {mode}": (see_through(mode), WHITE) for mode in ("RGBA", "LA", "P")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_picture_that_a_viewer_shows(form):
    data, expected = FORMS[form]
    found = decode(data)
    assert (found.mode, found.size) == ("RGB", expected.size)
    assert np.abs(np.asarray(found, float) - np.asarray(expected.convert("RGB"))).mean() < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_file_cut_short_is_refused(kind):
    whole = picture(0, kind=kind, size=(300, 300))
    for data in (whole[: len(whole) * 3 // 4], whole[:14], b""):
        with pytest.raises(InputError, match="cannot be read"):
            decode(data, draft=True)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    small = picture(0)
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    claimed = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(InputError, match="more than 80,000,000 pixels"):
        decode(claimed)


def quarter_means(pixels):
    means = pixels.reshape(2, SIDE // 2, 2, SIDE // 2, 3).mean(axis=(1, 3)).transpose(2, 0, 1)
    return means / np.linalg.norm(means)


@pytest.mark.parametrize(
    ("changes", "resized", "corner"),
    [
        ({}, (15, 10), (3, 1)),
        ({"size": 10, "feature_extractor_type": "CLIPFeatureExtractor"}, (15, 10), (3, 1)),
        ({"size": 10, "feature_extractor_type": "DeiTFeatureExtractor"}, (10, 10), (1, 1)),
        ({"size": SIDE, "do_center_crop": False}, (SIDE, SIDE), (0, 0)),
        ({"size": SIDE, "do_center_crop": False, "crop_pct": 0.65}, (18, 12), (5, 2)),
    ],
)
def test_preprocessing_follows_the_configuration(tmp_path, changes, resized, corner):
    encoder = fetch_encoder(image_encoder_folder(tmp_path, PREPROCESSOR | changes))
    assert (encoder.info.modality, encoder.info.dimension) == ("image", 12)
    cut = UPRIGHT.resize(resized, 3).crop((*corner, corner[0] + SIDE, corner[1] + SIDE))
    pixels = (np.asarray(cut) / 255 - PREPROCESSOR["image_mean"]) / PREPROCESSOR["image_std"]
    encoder, cell = pickle.loads(pickle.dumps((encoder, ImageCell.of(saved(UPRIGHT)))))
    assert_allclose(encoder.embed([cell])[0], quarter_means(pixels).ravel(), atol=1e-3)


def test_the_embedding_is_the_pooled_output_or_the_first_token_or_the_mean(tmp_path):
    def embedded(output, shape):
        folder = image_encoder_folder(tmp_path, output=output, shape=shape)
        return fetch_encoder(folder).embed([ImageCell.of(picture(0))])[0]

    pooled = embedded("pooler_output", [-1, 12])
    first, mean = pooled[:4], pooled.reshape(3, 4).mean(axis=1)
    assert_allclose(embedded("last_hidden_state", [-1, 3, 4]), first / np.linalg.norm(first), 1e-5)
    assert_allclose(embedded("last_hidden_state", [-1, 3, 2, 2]), mean / np.linalg.norm(mean), 1e-5)


def test_a_long_strip_is_embedded_without_being_enlarged_whole(tmp_path):
    strip = ImageCell.of(saved(Image.new("L", (1, 2_000_000))))
    assert np.isfinite(fetch_encoder(image_encoder_folder(tmp_path)).embed([strip])).all()


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ({"output": "logits"}, {}, "a classifier, not an encoder"),
        ({"preprocessor": PREPROCESSOR | {"do_pad": True}}, {}, "asks for `pad`"),
        ({"preprocessor": PREPROCESSOR | {"do_center_crop": False}}, {}, "to one size"),
        ({"preprocessor": PREPROCESSOR | {"crop_size": 9}}, {}, "cannot be run"),
        ({"preprocessor": {}}, {}, "cannot be read"),
        ({}, {"prefix": "a photo of"}, "`prefix` is for text encoders"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, folder, options, message):
    with pytest.raises(InputError, match=message):
        fetch_encoder(image_encoder_folder(tmp_path, **folder), **options)
