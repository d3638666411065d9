"""The performance lab behind perf/run."""
