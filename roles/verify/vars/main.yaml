verify_driver_is_managed: "{{ provision.driver is not none and provision.driver.managed }}"
verify_compilers: "{{ provision.toolkits | selectattr('has_nvcc') | list }}"
verify_shells_have_nvcc: >-
  {{ provision.exports and provision.toolkits | length > 0 and provision.toolkits[0].has_nvcc }}

# What `nvcc --version` prints for the default toolkit, as a regular expression.
verify_default_release: "release {{ provision.toolkits[0].version | regex_escape }},"

# In a loop over toolkits: the libraries to load. Only a toolkit that was installed whole is sure to have them all.
verify_item_is_whole_toolkit: "{{ item.managed and not item.components }}"
verify_item_libraries: "{{ ['cudart', 'cublas', 'cufft', 'curand'] if verify_item_is_whole_toolkit else ['cudart'] }}"

# In a loop over toolkits: the folder of cuDNN's library, and then the folders that may have its headers.
verify_item_cudnn_folders: >-
  {{ verify_item_unpacked_cudnn_folders if item.cudnn.method == "archive" else verify_packaged_cudnn_folders }}
verify_item_unpacked_cudnn_folders:
  - "{{ item.home }}/lib64"
  - "{{ item.home }}/include"
verify_packaged_cudnn_folders:
  - "" # the loader finds the library by itself
  - /usr/include
  - /usr/include/{{ ansible_architecture }}-linux-gnu

# In a loop over frameworks: the first arguments of framework_check.py.
verify_item_framework_arguments:
  - "{{ item.name }}"
  - "{{ item.version }}"
  - "{{ item.gpu_count }}"
  - "{{ item.prefix }}"
  - "{{ item.others | join(',') }}"
