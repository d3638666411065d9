"""The first copy of an image that already holds data."""

from ..copies import summarise
from ..filesystems import MIB, size_text
from ..meter import Sample, timed, touch_memory
from ..options import Options
from ..processes import deadline
from ..race import profile_path, take_turns
from ..results import Section
from .images import fill, new_pair, require_equal_images
from .loads import ROUNDS
from .qemu import FOR_BULK, QemuMirror
from .servers import Mirror, SpateVolume

DATA = 512 * MIB
SIZE_FOR_EACH_BYTE = 4


def first(options: Options) -> list[Section]:
    held = options.scaled(DATA // MIB) * MIB
    size = held * SIZE_FOR_EACH_BYTE
    mirrors: list[Mirror] = [SpateVolume(options), QemuMirror(FOR_BULK)]
    with new_pair(options, held) as pair:
        def one_run(mirror: Mirror, label: str) -> Sample:
            pair.renew(size)
            fill(pair.source, held)
            with deadline(options.timeout), mirror.first_copy(pair) as copy:
                touch_memory(held)
                with timed(profile_path(options, label)) as sample:
                    copy()
                    pair.flush()
            require_equal_images(pair)
            return sample

        samples = take_turns(options, "volume-first", ROUNDS, mirrors, one_run)
    return [summarise(f"The first copy of a volume of {size_text(size)} that holds "
                      f"{size_text(held)}", samples, [])]
