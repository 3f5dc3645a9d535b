"""Two ways to a file's packets: reading them all in turn, or seeking to those that are needed.

Seeking is only a shortcut. Each packet that it finds must be the one that the index lists, and at
the first that is not, the caller goes back to reading in turn.
"""

import io
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from inference.video.source import Stamps, Tick

_Packets = Iterator["av.Packet[Any]"]

_ERRORS_WITHOUT_ADVANCE = 1000
# The demuxer still holds the last packet from before a hole, and then finds the first after it.
_PACKETS_AROUND_A_HOLE = 2

_SHORTEST_LEAP_BYTES = 1 << 17
# These have no table of their packets, but pick up the thread at any byte.
_SOUGHT_BY_BYTE = ("mpegts", "h264", "hevc", "mpegvideo")
# In the other formats, seeking reads more than it saves.
_SOUGHT_BY_TIME = ("mov", "matroska", "avi", "mxf")


def every_packet(
    file: io.RawIOBase, container: InputContainer, stream: av.VideoStream, tick: Tick
) -> _Packets:
    """Every packet that can be read, carrying on past damage for as long as that gets anywhere."""
    furthest, errors, suspects = 0, 0, 0
    while errors < _ERRORS_WITHOUT_ADVANCE:
        try:
            for packet in container.demux(stream):
                tick()
                if packet.size:
                    if suspects:
                        packet.is_corrupt, suspects = True, suspects - 1
                    yield packet
            return
        except av.FFmpegError:
            tick()
            suspects = _PACKETS_AROUND_A_HOLE
            errors = 0 if file.tell() > furthest else errors + 1
            furthest = max(furthest, file.tell())
        except IndexError:
            # PyAV trips at the end of a file in which damage looked like a new track.
            return


def leaps(stamps: Stamps, numbers: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each of these packets, whether seeking to it beats reading on from the one before."""
    before = np.cumsum(stamps["size"]) - stamps["size"]
    passed_over = before[numbers] - before[np.append(0, numbers + 1)[:-1]]
    can_land = stamps["key"][numbers] & np.isfinite(stamps["position"][numbers])
    return np.asarray(can_land & (passed_over >= _SHORTEST_LEAP_BYTES))


def sought_packets(
    file: io.RawIOBase,
    container: InputContainer,
    stream: av.VideoStream,
    tick: Tick,
    *,
    stamps: Stamps,
    numbers: NDArray[np.intp],
) -> _Packets:
    """The packets with these numbers, for as long as they are found where `stamps` has them."""
    packets, following = every_packet(file, container, stream, tick), 0
    for number, leap in zip(numbers.tolist(), leaps(stamps, numbers), strict=True):
        stamp = stamps[number]
        if leap:
            if not _seek(container, stream, stamp):
                return
            packets = every_packet(file, container, stream, tick)
            packet = _landing(packets, stamp, stamps["position"][following])
        else:
            packet = next(islice(packets, number - following, None), None)
        if packet is None or not _is_at(packet, stamp):
            return
        following = number + 1
        yield packet


def _seek(container: InputContainer, stream: av.VideoStream, stamp: np.void) -> bool:
    time_s = stamp["decoded_s" if math.isnan(stamp["shown_s"]) else "shown_s"]
    ticks = time_s / float(stream.time_base or math.nan)
    kind = container.format.name.split(",")[0]
    try:
        if kind in _SOUGHT_BY_BYTE:
            container.seek(int(stamp["position"]), unsupported_byte_offset=True)
        elif kind in _SOUGHT_BY_TIME and abs(ticks) < 2**62:
            container.seek(round(ticks), stream=stream)
        else:
            return False
    except av.FFmpegError:
        return False
    return True


def _landing(packets: _Packets, stamp: np.void, left_at: float) -> "av.Packet[Any] | None":
    """A seek may land a little early. One that went back would have the file read over again."""
    for packet in packets:
        if _is_at(packet, stamp):
            return packet
        if packet.pos is not None and not left_at <= packet.pos <= stamp["position"]:
            break
    return None


def _is_at(packet: "av.Packet[Any]", stamp: np.void) -> bool:
    position = None if math.isnan(stamp["position"]) else stamp["position"]
    return (packet.pos, packet.size) == (position, stamp["size"]) and not packet.is_corrupt
