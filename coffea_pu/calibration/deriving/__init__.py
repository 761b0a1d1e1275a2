"""How a calibration is measured and fitted. The modules above this folder apply one."""
