"""The names of the facts that roles see."""

# The facts that templates can use, as `ansible_facts.NAME` or `ansible_NAME`.
FACT_NAMES = (
    "architecture",
    "distribution",
    "distribution_major_version",
    "distribution_release",
    "distribution_version",
    "hostname",
    "kernel",
    "os_family",
    "processor_vcpus",
    "user_dir",
    "user_id",
)
