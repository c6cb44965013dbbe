import io
import wave

import tensorflow as tf
from differential import agrees, refuses
from payloads import binary

ops = tf.raw_ops

# Powers of two, small factors, and primes on either side of the switch to a convolution.
LENGTHS = (1, 2, 8, 6, 15, 31, 37, 202, 400, 420, 512, 1009)


def wav(d, channels, frames=50, width=2):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, width, 22050, frames, "NONE", ""))
        writer.writeframes(d.rng.bytes(frames * channels * width))
    return file.getvalue()


@agrees(rounds=len(LENGTHS))
def test_fft(d):
    length, real = d.cycle(*LENGTHS), d.choice(tf.float32, tf.float64)
    complex_dtype = tf.complex64 if real == tf.float32 else tf.complex128
    x = d.floats([d.choice(2, 19), length], complex_dtype)
    yield ops.FFT(input=x), ops.IFFT(input=x)
    signal = d.floats([3, length + d.integer(0, 2)], real)
    yield ops.RFFT(input=signal, fft_length=d.input([length], tf.int32, fixed=[0]), Tcomplex=complex_dtype)
    yield ops.IRFFT(input=x, fft_length=[length], Treal=real)


@agrees(rounds=len(LENGTHS))
def test_phases_of_real_terms_are_not_negative(d):
    length = d.cycle(*LENGTHS)
    yield tf.math.angle(tf.signal.rfft(d.floats([12, length], tf.float64, fixed=[1])))
    # In float32, the phase of a small term is mostly rounding.
    phases = tf.math.angle(tf.signal.rfft(d.floats([12, length], fixed=[1])))
    yield phases[:, 0], phases[:, -1 if length % 2 == 0 else 0]


@agrees
def test_fft_of_several_axes(d):
    rank = d.cycle(2, 3)
    lengths = d.shape(rank, high=7)
    shape = [2, *(length + d.integer(0, 1) for length in lengths)]
    x = d.floats(shape, tf.complex64)
    yield getattr(ops, f"FFT{rank}D")(input=x), getattr(ops, f"IFFT{rank}D")(input=x)
    terms = getattr(ops, f"RFFT{rank}D")(input=d.floats(shape), fft_length=lengths)
    yield terms, getattr(ops, f"IRFFT{rank}D")(input=terms, fft_length=lengths)


@agrees(rounds=2)
def test_stft(d):
    terms = tf.signal.stft(d.floats([2, 700]), 100, 40, d.cycle(None, 100))
    yield tf.abs(terms), tf.signal.inverse_stft(terms, 100, 40, d.cycle(None, 100))
    yield tf.abs(tf.complex(d.awkward([60]), d.awkward([60])))
    yield tf.signal.dct(d.floats([3, 20]), norm="ortho")


@agrees(rtol=0)
def test_wav(d):
    audio = ops.DecodeWav(
        contents=binary(d, wav(d, d.cycle(1, 2))),
        desired_channels=d.cycle(-1, 1, 3),
        desired_samples=d.choice(-1, 20, 70),
    )
    yield (
        audio,
        tf.io.encode_base64(ops.EncodeWav(audio=d.floats([9, 2], low=-1.2, high=1.2), sample_rate=8000)),
    )


@agrees
def test_spectrogram_and_mfcc(d):
    window, audio = d.cycle(480, 64, 2, 255), d.floats([d.cycle(1500, 700, 3, 255, 480, 9), d.integer(1, 2)])
    yield ops.AudioSpectrogram(input=audio, window_size=window, stride=d.integer(40, 200))
    squared = ops.AudioSpectrogram(
        input=d.floats([1200, 2]), window_size=d.cycle(480, 64), stride=160, magnitude_squared=True
    )
    yield squared, ops.Mfcc(spectrogram=squared, sample_rate=d.input(d.cycle(16000, 8000, 44100), tf.int32))
    yield ops.Mfcc(
        spectrogram=squared,
        sample_rate=16000,
        lower_frequency_limit=300,
        upper_frequency_limit=7600,
        filterbank_channel_count=10,
        dct_coefficient_count=10,
    )


@refuses
def test_bad_signals(d):
    for contents in (wav(d, 1)[:60], wav(d, 1)[:20], wav(d, 1, width=1), b"RIFX" + wav(d, 1)[4:]):
        yield ops.DecodeWav(contents=binary(d, contents))[0]
    yield ops.RFFT(input=d.floats([4]), fft_length=[8])
    yield ops.FFT2D(input=d.floats([4], tf.complex64))
    yield ops.Mfcc(spectrogram=d.floats([1, 2, 9], low=0), sample_rate=16000, dct_coefficient_count=41)
