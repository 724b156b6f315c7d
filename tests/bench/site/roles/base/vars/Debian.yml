base_packages: [tree, hello]
