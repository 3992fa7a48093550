"""The regression models behind `AdditiveScore`, `KernelScore` and `TargetMeans`. They take arrays."""
