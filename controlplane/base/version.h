#pragma once

#define SPATE_VERSION "0.1.0"
