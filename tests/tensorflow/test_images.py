import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from differential import Twin, agrees, refuses
from flow_forms import in_both_forms, versioned
from payloads import binary
from PIL import Image

ops = tf.raw_ops


def picture(d, mode, size=(37, 22)):
    noise = d.rng.integers(0, 256, [5, 6, 4], np.uint8)
    return Image.fromarray(noise).resize(size, Image.BICUBIC).convert(mode)


def encoded(d, mode, kind, **options):
    file = io.BytesIO()
    picture(d, mode).save(file, kind, **options)
    return file.getvalue()


def images(d, dtype=None):
    shape = [d.integer(1, 2), d.integer(1, 9), d.integer(1, 9), d.integer(1, 4)]
    dtype = dtype or d.cycle(tf.float32, tf.uint8, tf.float32, tf.float64, tf.int32, tf.float16)
    return d.integers(shape, dtype, 0, 255) if dtype.is_integer else d.floats(shape, dtype)


def size(d):
    sizes = d.shape(2, high=14)
    return d.input(sizes, tf.int32) if d.flag() else sizes


@agrees(rtol=1e-6)
def test_decode_jpeg(d):
    x = binary(
        d, encoded(d, d.cycle("RGB", "L", "CMYK"), "JPEG", subsampling=d.integer(0, 2), progressive=d.flag())
    )
    yield ops.DecodeJpeg(contents=x), ops.ExtractJpegShape(contents=x)
    method = d.choice("", "INTEGER_FAST", "INTEGER_ACCURATE")
    yield ops.DecodeJpeg(
        contents=x, channels=3, ratio=d.cycle(1, 2, 4, 8), fancy_upscaling=d.flag(), dct_method=method
    )
    yield ops.DecodeAndCropJpeg(contents=x, crop_window=d.input([3, 17, 9, 11], tf.int32), channels=3)
    yield ops.DecodeImage(contents=x, channels=3, dtype=d.cycle(tf.uint8, tf.float32, tf.uint16))
    yield ops.DecodePng(contents=x, channels=3), ops.DecodeGif(contents=x)


@agrees(rtol=1e-6)
def test_decode_png(d):
    x = binary(d, encoded(d, d.cycle("RGB", "RGBA", "L", "LA", "P", "1"), "PNG"))
    for channels in (0, 1, 3, 4):
        yield ops.DecodePng(contents=x, channels=channels, dtype=d.choice(tf.uint8, tf.uint16))
    yield ops.DecodeImage(contents=x, dtype=tf.float32), ops.DecodeJpeg(contents=x, channels=3)


@in_both_forms
@agrees(rounds=2)
@versioned
def test_decode_image_as_a_tree_of_branches(d, version):
    def decode(contents):
        return tf.cond(
            tf.equal(tf.strings.substr(contents, 0, 3), b"GIF"),
            lambda: tf.image.convert_image_dtype(ops.DecodeGif(contents=contents), tf.float32),
            lambda: tf.image.convert_image_dtype(ops.DecodePng(contents=contents, channels=3), tf.float32),
        )

    png, other_png, gif = (binary(d, encoded(d, "RGB", kind)) for kind in ("PNG", "PNG", "GIF"))
    yield tf.map_fn(decode, tf.stack([png, other_png]), fn_output_signature=tf.float32)
    yield decode(d.cycle(png, gif))


@agrees(rounds=3)
def test_decode_gif_and_bmp(d):
    frames = [picture(d, "RGB") for _ in range(d.cycle(1, 3, 3))]
    if d.round == 2:  # Later frames then hold only what has changed.
        frames[1] = frames[0].copy()
        frames[1].paste((9, 200, 9), (4, 5, 12, 9))
    file = io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:])
    gif = binary(d, file.getvalue())
    yield ops.DecodeGif(contents=gif), ops.DecodeImage(contents=gif, expand_animations=False)
    yield ops.DecodeImage(contents=file.getvalue())
    bmp = bytearray(encoded(d, d.cycle("RGB", "RGBA", "L"), "BMP"))
    if d.round == 1:
        bmp[22:26] = struct.pack("<i", -22)
    for channels in (0, 3, 4):
        yield ops.DecodeImage(contents=binary(d, bytes(bmp)), channels=channels)
    yield ops.DecodeBmp(contents=binary(d, bytes(bmp)))


@agrees
def test_encoders_write_the_same_bytes(d):
    image = d.input(np.atleast_3d(picture(d, d.cycle("RGB", "L", "RGB"), (90, 70))))
    options = {"progressive": d.flag(), "optimize_size": d.flag(), "chroma_downsampling": d.flag()}
    options |= {
        "quality": d.integer(0, 100),
        "density_unit": "cm",
        "x_density": 7,
        "xmp_metadata": d.choice("", "<x/>"),
    }
    files = [ops.EncodeJpeg(image=image), ops.EncodeJpeg(image=image, **options), ops.EncodePng(image=image)]
    files.append(ops.EncodeJpegVariableQuality(images=image, quality=d.integers([], low=0, high=100)))
    batch = d.integers([2, 5, 4, d.cycle(1, 2, 3, 4)], d.choice(tf.uint8, tf.uint16), 0, 999)
    files.append(ops.EncodePng(image=batch, compression=d.integer(-1, 9)))
    return [tf.io.encode_base64(file) for file in files]


@agrees(rounds=12)
def test_resize(d):
    x, grid = images(d), d.choice({}, {"align_corners": True}, {"half_pixel_centers": True})
    yield ops.ResizeBicubic(images=x, size=size(d), **grid)
    yield ops.ResizeArea(images=x, size=size(d), align_corners=d.flag())


@agrees(rounds=16)
def test_scale_and_translate(d):
    kernel = d.cycle(
        "lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"
    )
    x = images(d)
    yield ops.ScaleAndTranslate(
        images=x,
        size=size(d),
        scale=d.floats([2], low=0.2, high=3),
        translation=d.floats([2]),
        kernel_type=kernel,
        antialias=d.flag(),
    )
    yield ops.ScaleAndTranslate(
        images=x, size=[4, 6], scale=[0.5, 2.0], translation=[0.0, 0.0], kernel_type=kernel
    )


@agrees
def test_crop_and_resize(d):
    """Pitfall 16: boxes that overhang or are flipped, crops of one pixel, no boxes at all."""
    count = d.cycle(4, 3, 0)
    x = images(d)
    boxes = np.concatenate([d.rng.uniform(-0.3, 1.3, [count, 4]), [[0, 0, 1, 1]] * count or np.zeros([0, 4])])
    sources = d.integers([2 * count], low=0, high=x.shape[0] - 1)
    for method in ("bilinear", "nearest"):
        for crop in (size(d), [1, 1]):
            yield ops.CropAndResize(
                image=x,
                boxes=d.input(boxes, tf.float32),
                box_ind=sources,
                crop_size=crop,
                method=method,
                extrapolation_value=-7,
            )


@agrees(rounds=16)
def test_projective_transform(d):
    x = images(d, d.choice(tf.float32, tf.uint8))
    spread = [0.7, 0.7, 9, 0.7, 0.7, 9, 0.03, 0.03]
    transforms = d.rng.uniform(-1, 1, [d.choice(1, x.shape[0]), 8]) * spread + [1, 0, 0, 0, 1, 0, 0, 0]
    common = {"images": x, "transforms": d.input(transforms, tf.float32), "output_shape": size(d)}
    common |= {
        "interpolation": d.choice("NEAREST", "BILINEAR"),
        "fill_mode": d.cycle("CONSTANT", "REFLECT", "WRAP", "NEAREST"),
    }
    yield ops.ImageProjectiveTransformV2(**common), ops.ImageProjectiveTransformV3(fill_value=3.5, **common)


@agrees
def test_colour(d):
    """Pitfall 15: contrast is about the mean of each channel of each image."""
    shape = [2, 3, 4, 3][d.cycle(0, 1) :]
    x = d.floats(shape, low=0, high=1) if d.round < 3 else d.integers(shape, tf.float32, -1, 2)
    yield ops.RGBToHSV(images=x), ops.HSVToRGB(images=x)
    yield ops.AdjustHue(images=x, delta=d.floats([], low=-1, high=1))
    yield ops.AdjustSaturation(images=x, scale=d.floats([], low=0, high=3))
    batch = d.floats([2, 3, 4, 2]) + [[[[0]]], [[[50]]]]
    yield ops.AdjustContrastv2(images=batch, contrast_factor=d.floats([]))
    hsv = ops.RGBToHSV(images=tf.cast(x, tf.float16))
    yield Twin(hsv, tf.cast(ops.RGBToHSV(images=tf.cast(tf.cast(x, tf.float16), tf.float32)), tf.float16))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
@refuses
def test_damaged_images(d, kind):
    whole = encoded(d, "RGB", kind)
    for length in (12, len(whole) // 2):
        yield ops.DecodeImage(contents=binary(d, whole[:length]), expand_animations=False)


@refuses
def test_bad_images(d):
    yield ops.DecodeJpeg(contents=binary(d, b"not an image"))
    yield ops.DecodeAndCropJpeg(contents=binary(d, encoded(d, "RGB", "JPEG")), crop_window=[20, 0, 5, 5])
    x = d.floats([1, 3, 3, 2])
    yield ops.ResizeBicubic(images=x, size=d.input([0, 2], tf.int32))
    yield ops.ResizeArea(images=d.floats([1, 0, 3, 2]), size=[2, 2])
    yield ops.CropAndResize(image=x, boxes=d.floats([1, 4]), box_ind=d.input([1], tf.int32), crop_size=[2, 2])
    yield ops.CropAndResize(image=x, boxes=d.floats([2, 4]), box_ind=d.input([0], tf.int32), crop_size=[2, 2])
    yield ops.ImageProjectiveTransformV2(
        images=x, transforms=d.floats([2, 8]), output_shape=[2, 2], interpolation="NEAREST"
    )
    yield ops.RGBToHSV(images=x)


@agrees(rounds=4, forms=["unknown"])
def test_decode_webp(d):
    mode, frames = d.cycle("RGB", "RGBA"), d.cycle(1, 1, 3, 2)
    file = io.BytesIO()
    first, *rest = (picture(d, mode) for _ in range(frames))
    first.save(file, "WEBP", save_all=True, append_images=rest, lossless=d.round == 1)
    x = binary(d, file.getvalue())
    yield ops.DecodeWebP(contents=x), ops.DecodeImage(contents=x, expand_animations=False)


@pytest.mark.parametrize("kind", ["GIF", "WEBP"])
@agrees(rounds=1)
def test_a_fed_animation_has_an_axis_of_frames(d, kind):
    files = binary(d, [encoded(d, "RGB", kind) for _ in range(2)])
    yield ops.DecodeImage(contents=files[0])
    yield tf.map_fn(tf.image.decode_image, files, fn_output_signature=tf.uint8)


@agrees
def test_draw_boxes(d):
    x = d.floats([2, 9, 7, d.cycle(1, 3, 4)], d.cycle(tf.float32, tf.float16))
    boxes = d.floats([2, 23, 4], low=-0.4, high=0.7) + np.float32([0, 0, 0.6, 0.6])
    yield ops.DrawBoundingBoxes(images=x, boxes=boxes)
    yield ops.DrawBoundingBoxesV2(images=x, boxes=boxes, colors=d.floats([d.cycle(3, 0, 1), 4]))


@pytest.mark.parametrize("op", ["ExtractGlimpse", "ExtractGlimpseV2"])
@agrees(rounds=8)
def test_glimpses(d, op):
    options = {"centered": d.cycle(False, True), "normalized": d.cycle(False, False, True, True)}
    reach = 1.3 if options["normalized"] else 9
    options |= {"size": d.shape(2, high=8), "offsets": d.floats([5, 2], low=-reach, high=reach)}
    yield getattr(ops, op)(input=d.floats([5, 7, 6, 2]), uniform_noise=False, noise="zero", **options)
    # Noise lies within the range of each image, or of each of its channels.
    for noise, channels in ("uniform", 1), ("gaussian", 2):
        x = d.floats([5, 7, 6, 2], low=0.1, high=0.9) + d.floats([5, 1, 1, channels], low=-99, high=99) // 1
        yield getattr(ops, op)(input=x, uniform_noise=False, noise=noise, **options) // 1
