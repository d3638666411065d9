/* Every packet layout and limit of the transport. */
#pragma once

enum {
    WIRE_VERSION = 1,
    WIRE_CHANNELS = 1024, /* that one end may have opened */
    WIRE_DATAGRAM_MIN = 1200,
    WIRE_DATAGRAM_MAX = 8972,
};
