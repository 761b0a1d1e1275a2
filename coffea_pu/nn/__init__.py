"""The networks, their files and their TorchScript form. Needs only numpy, numba, torch and safetensors."""
