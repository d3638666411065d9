"""One flow from the source to the target, by iperf3."""

import json
import statistics
from typing import Any

from .processes import Background, LabError, run
from .sandbox import TARGET

TOOL = "iperf3"


def _flow(seconds: int, *arguments: str) -> tuple[Any, Any]:
    """The sender's report and the receiver's."""
    server = [*TARGET.enter, TOOL, "--server", "--one-off", "--json", "--bind", TARGET.address]
    with Background(server) as receiver:
        receiver.wait_until(lambda: ":5201 " in run(*TARGET.enter, "ss", "-Hltn"),
                            "iperf3 to listen")
        sender = json.loads(
            run(TOOL, "--client", TARGET.address, "--json", "--time", str(seconds), *arguments))
        if "error" in sender:
            raise LabError(f"iperf3: {sender['error']}")
        return sender, json.loads(receiver.finish())


def _bytes_by(intervals: list[dict[str, float]], moment: float) -> float:
    """Interpolated, since a receiver that waits for a CPU reports uneven intervals."""
    return sum(part["bytes"] * min(1, (moment - part["start"]) / max(part["seconds"], 1e-6))
               for part in intervals if part["start"] < moment)


def tcp_rates(congestion: str, warm_up: int, seconds: int) -> list[float]:
    """The receiver's bytes a second, in each second after `warm_up`."""
    sender, receiver = _flow(warm_up + seconds, "--zerocopy", "--congestion", congestion)
    if sender["end"].get("sender_tcp_congestion") != congestion:
        raise LabError(f"iperf3 did not run on {congestion}")
    intervals = [interval["sum"] for interval in receiver["intervals"]]
    return [_bytes_by(intervals, second + 1) - _bytes_by(intervals, second)
            for second in range(warm_up, warm_up + seconds)]


def tcp_rate(congestion: str, warm_up: int, seconds: int) -> float:
    return statistics.fmean(tcp_rates(congestion, warm_up, seconds))


def least_round_trip() -> float:
    """In ms, of a TCP flow too thin to queue."""
    sender, _ = _flow(1, "--bitrate", "1M", "--length", "1400", "--no-delay", "--interval", "0.1")
    return float(sender["end"]["streams"][0]["sender"]["min_rtt"] / 1000)


def udp_loss(seconds: int) -> tuple[int, int]:
    """Datagrams lost and sent, of 25,000 small ones a second."""
    _, receiver = _flow(seconds, "--udp", "--bitrate", "20M", "--length", "100", "--window", "200K")
    total = receiver["end"]["sum"]
    return total["lost_packets"], total["packets"]
