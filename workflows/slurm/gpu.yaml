# DASK_CONFIG=workflows/slurm/gpu.yaml coffea-pu run fileset.json -o results --executor slurm --workers 4 --device cuda
# Reading and jet clustering stay on the CPU, so eight workers share each job's GPU. See cpu.yaml for the rest.
jobqueue:
  slurm:
    cores: 8
    processes: 8
    memory: 32GB
    walltime: "02:00:00"
    log-directory: logs
    # queue: gpu
    job-extra-directives:
      - --gres=gpu:1
    job-script-prologue:
      - export X509_USER_PROXY=$HOME/.x509_proxy
