# Everything here converges. The tasks that act on every run are in every_run.yaml.
- import_tasks: edits.yaml
- import_tasks: files.yaml
- import_tasks: software.yaml
- import_tasks: probes.yaml
- import_tasks: foreign.yaml
- import_tasks: every_run.yaml
  when: every_run | bool
