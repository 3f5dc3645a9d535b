"""How far Q_offline moves when one inspection is shown as other equipment would show it.

The equipment is simulated by the filters and encoders of the ffmpeg program, which must be
installed. None of that shares code with the faults that the starter is fitted on.
"""

import argparse
import hashlib
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inference.encoders.loading import load_encoder
from inference.encoders.protocols import Encoder
from inference.extract import extract_features
from inference.features import Features, load_features, save_features
from inference.machine import cores
from inference.quality.model import STARTER_MODEL, QualityModel, load_model
from inference.quality.timeline import build_timeline, window_means

_H264 = "-c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p -g 25"
_HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=error:pools=none -crf 32"

# Each with its filters and its encoder's options. These eight were looked at while tuning.
_TUNED_ON = {
    "low bit rate": ("null", "-crf 34"),
    "soft optics": ("gblur=sigma=1.5", ""),
    "edge enhancement": ("unsharp=7:7:1.5", ""),
    "noise reduction": ("hqdn3d=8:8:12:12", ""),
    "noise": ("noise=alls=14:allf=t", ""),
    "low contrast": ("eq=contrast=0.75", ""),
    "dark": ("eq=gamma=0.7", ""),
    "cool white balance": ("colorchannelmixer=rr=0.85:gg=1.05:bb=1.1", ""),
}
_HELD_BACK = {
    "softer optics": ("gblur=sigma=2", ""),
    "lower bit rate": ("null", "-crf 37"),
    "high contrast": ("eq=contrast=1.25", ""),
    "bright": ("eq=gamma=1.4", ""),
    "pale": ("eq=saturation=0.6", ""),
    "saturated": ("eq=saturation=1.4", ""),
    "warm white balance": ("colorchannelmixer=rr=1.1:gg=0.97:bb=0.82", ""),
    "shifted hue": ("hue=h=12", ""),
    "low resolution": ("scale=trunc(iw*0.3)*2:-2", ""),
    "HEVC": ("null", _HEVC),
    "MPEG-2": ("fps=25", "-c:v mpeg2video -q:v 12"),
    "interlaced": ("tinterlace=interleave_top", "-flags +ildct+ilme"),
    "vignetting": ("vignette=PI/4", ""),
    "soft, dark, compressed": ("gblur=sigma=1,eq=gamma=0.8", "-crf 30"),
    "noisy, sharpened, bright": ("noise=alls=9:allf=t,unsharp=5:5:1,eq=gamma=1.2", ""),
    "smoothed, flat, pale": ("hqdn3d=5:5:8:8,eq=contrast=0.85:saturation=0.8", ""),
}
_SETS = {"tuned-on": _TUNED_ON, "held-back": _HELD_BACK}

# For a field of view about 360 px wide.
_SPOILED = {"blur": "gblur=sigma=7", "smear": "dblur=angle=30:radius=15"}
_POOR_TENTHS = (7, 9, 10)
_RUN_S = 20


@dataclass(frozen=True)
class _Studio:
    """Records one video again. Features are kept in `folder`, to try other models on."""

    video: Path
    slower: float
    encoder: Encoder
    folder: Path

    def features(self, filters: str, options: str) -> Features:
        recipe = ["-vf", f"setpts={self.slower}*PTS,{filters}", *f"{_H264} {options}".split()]
        key = hashlib.sha256(repr((self.video.resolve(), recipe)).encode()).hexdigest()
        if not (stored := self.folder / f"{key}.safetensors").exists():
            copy, threads = stored.with_suffix(".mkv"), ["-threads", str(cores())]
            start = ["ffmpeg", "-nostdin", "-v", "error", "-y", *threads, "-i", str(self.video)]
            every_frame_once = ["-an", "-fps_mode", "vfr"]
            subprocess.run([*start, *every_frame_once, *recipe, *threads, str(copy)], check=True)
            save_features(extract_features(copy, self.encoder, spot_polyps=False), stored)
            copy.unlink()
        return load_features(stored)


def _mean_q(features: Features, model: QualityModel) -> float:
    """Q_offline over the whole recording, for each of its minutes."""
    timeline = build_timeline([features], model)
    return float(np.average(timeline.q, weights=timeline.until_s - timeline.t_s))


def _mean_q_if_poor(plain: Features, spoiled: Features, tenths: int, model: QualityModel) -> float:
    """With that many tenths of every 20 s spoiled. Every sample counts, and none as parked."""
    poor = plain.t_s % _RUN_S >= _RUN_S * (1 - tenths / 10)
    either = [model.assign(each.embedding, each.cues) for each in (spoiled, plain)]
    mixed = np.where(poor[:, None], *either)
    return float(model.q(window_means(plain.t_s, mixed, np.ones_like(poor), model.window_s)).mean())


def _report_changes(studio: _Studio, name: str, model: QualityModel) -> None:
    reference = _mean_q(studio.features("null", ""), model)
    print(f"{studio.video.name}, {name}: mean Q {reference:.3f}")
    changes = []
    for label, recipe in _SETS[name].items():
        changes.append(_mean_q(studio.features(*recipe), model) / reference - 1)
        print(f"  {label:26}{changes[-1]:+7.1%}", flush=True)
    print(f"  mean {np.abs(changes).mean():.1%}, largest {np.abs(changes).max():.1%}")


def _report_poor(studio: _Studio, name: str, model: QualityModel) -> None:
    for how, spoil in _SPOILED.items():
        pairs = [
            (studio.features(filters, options), studio.features(f"{spoil},{filters}", options))
            for filters, options in _SETS[name].values()
        ]
        for tenths in _POOR_TENTHS:
            q = [_mean_q_if_poor(*pair, tenths, model) for pair in pairs]
            print(f"  {tenths / 10:.0%} {how}: mean Q {min(q):.2f} to {max(q):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+", help="real, undamaged recordings")
    parser.add_argument("--model", type=Path, default=STARTER_MODEL)
    parser.add_argument("--only", choices=_SETS)
    parser.add_argument("--slower", type=float, default=1.0, help="to sample a short clip more")
    parser.add_argument("--poor", action="store_true", help="also with most of the views spoiled")
    parser.add_argument("--cache", type=Path, help="keeps features from one run to the next")
    arguments = parser.parse_args()

    encoder, model = load_encoder(), load_model(arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.cache or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for video in arguments.videos:
            studio = _Studio(video, arguments.slower, encoder, folder)
            for name in [arguments.only] if arguments.only else _SETS:
                _report_changes(studio, name, model)
                if arguments.poor:
                    _report_poor(studio, name, model)


if __name__ == "__main__":
    main()
