# The apt packages to install, each `name` or `name=version`. Taking one off the list leaves it on the host.
packages_apt: []
