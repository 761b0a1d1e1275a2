# DASK_CONFIG=workflows/htcondor/gpu.yaml coffea-pu run fileset.json -o results --executor htcondor --workers 4 --device cuda
# Reading and jet clustering stay on the CPU, so eight workers share each job's GPU. See cpu.yaml for the rest.
jobqueue:
  htcondor:
    cores: 8
    processes: 8
    memory: 32GB
    disk: 2GB
    log-directory: logs
    worker-extra-args: [--worker-port, "10000:10070", --nanny-port, "10071:10100"]
    job-extra-directives:
      batch_name: coffea-pu
      request_gpus: 1
      # use_x509userproxy: true
