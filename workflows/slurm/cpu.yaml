# DASK_CONFIG=workflows/slurm/cpu.yaml coffea-pu run fileset.json -o results --executor slurm --workers 50
# Add --dry-run to see the job script. Every key is dask-jobqueue's own.
jobqueue:
  slurm:
    cores: 1
    memory: 2GB
    walltime: "02:00:00"
    log-directory: logs
    # queue: short
    # account: my-project

    # Software: workers run the driver's Python 3.14, by its path. So start the driver from a shared disk:
    #   micromamba create --yes --prefix /shared/coffea-pu --channel conda-forge python=3.14 pip xrootd
    #   /shared/coffea-pu/bin/pip install .
    # For a container that holds that environment:
    # python: apptainer exec /images/coffea-pu.sif /shared/coffea-pu/bin/python

    # Grid proxy, for root:// files. Keep it where only you can read it, and the workers can:
    #   voms-proxy-init --voms cms --valid 48:00 --out ~/.x509_proxy
    job-script-prologue:
      - export X509_USER_PROXY=$HOME/.x509_proxy
