"""From a step to a store path: stage, run, seal, check, register."""
