#pragma once

#include "controlplane/doctor/chart.h"

/* Socket buffers, huge pages, the NIC, the IOMMU and the cores, as far as this port uses them. */
void check_port(const struct chart *chart);
