# The toolkits that are to have cuDNN, and how each gets it.
cudnn_toolkits: "{{ provision.toolkits | selectattr('cudnn') | list }}"
cudnn_from_archive: "{{ cudnn_toolkits | selectattr('cudnn.method', 'eq', 'archive') | list }}"
cudnn_packaged: "{{ cudnn_toolkits | selectattr('cudnn.method', 'eq', 'apt') | list }}"

# Of those with packages, the ones for which an installed cuDNN is not simply being kept.
cudnn_from_apt: "{{ cudnn_packaged | rejectattr('cudnn.kept') | list }}"

# In a loop over toolkits: each of cuDNN's packages as NAME=VERSION.
cudnn_item_pinned_packages: "{{ item.cudnn.packages | map('regex_replace', '$', '=' ~ item.cudnn.apt_version) | list }}"
