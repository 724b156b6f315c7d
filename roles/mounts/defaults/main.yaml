# Each has `path` and `src`, and may have: fstype, opts, over_files and state.
mounts_list: []
