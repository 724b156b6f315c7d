base_packages: [tree, less]
