site: lab
ports: [8000, 8001, 8002]
