"""The MLflow model registry: candidates, the gate, the champion alias, and publishing."""
