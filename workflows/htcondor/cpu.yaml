# DASK_CONFIG=workflows/htcondor/cpu.yaml coffea-pu run fileset.json -o results --executor htcondor --workers 50
# Add --dry-run to see the submit file. Every key is dask-jobqueue's own.
jobqueue:
  htcondor:
    cores: 1
    memory: 2GB
    disk: 2GB
    log-directory: logs

    # Software: workers run the driver's Python 3.14, by its path. So start the driver from a shared disk or CVMFS:
    #   micromamba create --yes --prefix /shared/coffea-pu --channel conda-forge python=3.14 pip xrootd
    #   /shared/coffea-pu/bin/pip install .
    # With no shared disk, run those two commands in a container image, and set `python` and the image below.
    # coffea's own images have an older Python.
    # python: /shared/coffea-pu/bin/python
    # A job compiles its kernels, for half a minute, unless the jobs share a folder for them:
    # job-script-prologue: [export NUMBA_CACHE_DIR=/path/on/a/shared/disk]
    job-extra-directives:
      batch_name: coffea-pu
      # container_image: /cvmfs/path/to/image
      # Grid proxy, for root:// files: run voms-proxy-init, and HTCondor sends it along.
      # use_x509userproxy: true

    # The scheduler connects to the workers too, and lxplus and the LPC open only these ports on them.
    worker-extra-args: [--worker-port, "10000:10070", --nanny-port, "10071:10100"]
    # Where the site opens only some ports on the driver's machine, as lxplus does this one:
    # scheduler-options: {port: 8786}
