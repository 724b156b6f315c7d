service_home: /opt/lab/data/{{ service }}
