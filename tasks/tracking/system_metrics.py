"""A run's CPU, memory, disk, network and GPU use, as MLflow's `system/` metrics. Run records do not contain them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.environment_variables import MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING
from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

logging.getLogger("mlflow.system_metrics").setLevel(logging.WARNING)


@contextmanager
def log_system_metrics(run_id: str) -> Iterator[None]:
    """Log them to the run `run_id`, unless MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING is false."""
    if MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING.is_set() and not MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING.get():
        yield
        return
    monitor = SystemMetricsMonitor(run_id, resume_logging=True)
    monitor.start()
    yield
    # Not after an error: this would wait for an unreachable store, and the thread exits once the run has ended.
    monitor.finish()
