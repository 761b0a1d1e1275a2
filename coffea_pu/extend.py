"""What a column, a feature or an architecture of your own needs."""

from coffea_pu.nn.architectures import register_architecture
from coffea_pu.nn.features import feature
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.network import Network
from coffea_pu.record.columns import register_column

__all__ = ["Batch", "Network", "feature", "register_architecture", "register_column"]
