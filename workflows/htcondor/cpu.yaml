# DASK_CONFIG=workflows/htcondor/cpu.yaml coffea-pu run fileset.json -o results --executor htcondor --workers 50
# Add --dry-run to see the submit file. Every key is dask-jobqueue's own.
jobqueue:
  htcondor:
    cores: 1
    memory: 2GB
    disk: 2GB
    log-directory: logs

    # Software: workers run the driver's Python, by its path, which suits an environment on a shared disk or CVMFS.
    # With no shared disk, name a container that has the same version of coffea-pu: set `python` and the image below.
    # python: python3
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
