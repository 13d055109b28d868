"""The process in which a project's function runs. It changes Triton and torch, so only `protocol` is for others."""
