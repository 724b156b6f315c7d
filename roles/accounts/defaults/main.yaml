# By name, each with any of: uid, gid, group, groups, comment, shell, home, keys, revoked_keys and state.
accounts_users: {}

# By name, each with any of: gid and system.
accounts_groups: {}
