"""Sound files in and out."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.support import errors_of, network


def tone(rate, seconds=0.25):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "PCM_16"), ("a.WAV", "FLOAT"), ("a.flac", "PCM_24")]
)
def test_a_file_is_mixed_and_resampled(name, subtype, tmp_path):
    soundfile.write(tmp_path / name, np.stack([tone(44100), 0 * tone(44100)], 1), 44100, subtype)
    fed = network({"shape": [1, "L=8"], "audio": {"rate": 16000}}, "identity").prepare(
        tmp_path / name
    )
    assert fed.shape == (1, 4000)
    np.testing.assert_allclose(fed[0, 200:-200], tone(16000)[200:-200] / 2, atol=1e-3)


def test_a_fixed_length_takes_the_middle_or_adds_silence(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.arange(8) / 8, 100, "FLOAT")

    def fed(length):
        return network({"shape": [2, length], "audio": {"rate": 100}}, "flatten").prepare(
            tmp_path / "a.wav"
        )

    assert (fed(4) * 8).tolist() == [[2, 3, 4, 5]] * 2
    assert (fed(10) * 8)[1].tolist() == [*range(8), 0, 0]


def test_the_rate_is_never_guessed(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(8000), 8000)
    (tmp_path / "b.wav").write_bytes(b"RIFF")
    net = network([1, "L=8"], "identity")
    assert errors_of(net.prepare, tmp_path / "a.wav")[0].code == "unknown-preprocessing"
    assert net.prepare(tmp_path / "a.wav", rate=4000).shape == (1, 1000)
    assert (
        "b.wav: it is damaged" in errors_of(net.prepare, tmp_path / "b.wav", rate=4000)[0].message
    )


@pytest.mark.parametrize("length", ["L=64", "64"])
def test_a_sound_comes_out_whole_at_the_networks_scale(length, convspec_cli):
    spec = f"input: {{shape: [1, {length}], audio: {{rate: 8000}}}}\n"
    spec += "task: audio\nlayers: [upsample: 2]"
    Path("s.yaml").write_text(spec)
    soundfile.write("a.wav", tone(8000), 8000)
    convspec_cli("compile", "s.yaml", "-o", "m.onnx")
    assert convspec_cli("run", "m.onnx", "a.wav", "-o", "b.wav").status == 0
    samples, rate = soundfile.read("b.wav")
    assert rate == 16000
    np.testing.assert_allclose(samples, tone(8000).repeat(2), atol=1e-4)
