from tests.nvml_support import nvml, nvml_build  # noqa: F401
