cudnn_toolkits: "{{ provision.toolkits | selectattr('cudnn') | list }}"
cudnn_from_archive: "{{ cudnn_toolkits | selectattr('cudnn.method', 'eq', 'archive') | list }}"
cudnn_from_apt: "{{ cudnn_toolkits | selectattr('cudnn.method', 'eq', 'apt') | rejectattr('cudnn.kept') | list }}"
