"""One TCP flow from the source to the target, by iperf3."""

import json

from .processes import Background, LabError, run
from .sandbox import TARGET

TOOL = "iperf3"


def tcp_rate(congestion: str, warm_up: int, seconds: int) -> float:
    """Bytes a second that the receiver got, in the whole seconds after `warm_up`."""
    server = [*TARGET.enter, TOOL, "--server", "--one-off", "--json", "--bind", TARGET.address]
    with Background(server) as receiver:
        receiver.wait_until(lambda: ":5201 " in run(*TARGET.enter, "ss", "-Hltn"),
                            "iperf3 to listen")
        sender = json.loads(run(TOOL, "--client", TARGET.address, "--json", "--zerocopy",
                                "--congestion", congestion, "--time", str(warm_up + seconds)))
        if sender["end"].get("sender_tcp_congestion") != congestion:
            raise LabError(f"iperf3 did not run on {congestion}: {sender.get('error', 'no cause')}")
        intervals = json.loads(receiver.finish())["intervals"]
    steady = [interval["sum"] for interval in intervals[warm_up:warm_up + seconds]]
    return float(sum(part["bytes"] for part in steady) / sum(part["seconds"] for part in steady))
