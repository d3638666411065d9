#pragma once

#include "controlplane/doctor/chart.h"
#include "controlplane/doctor/sounding.h"

/* Names the step at which a link fails; or else judges its UDP, its MTU and the peer's clock. */
void check_peer(const struct chart *chart, const struct sounding *sounding);
