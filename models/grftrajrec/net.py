"""The whole network."""

from torch import nn

from trajlib.recovery.interface import StoredModel
from trajlib.roads.network import Network
from trajlib_models.common.learned_map.features import gap_width
from trajlib_models.grftrajrec.decoder import Decoded, Decoder
from trajlib_models.grftrajrec.encoder import Encoder
from trajlib_models.grftrajrec.graph import Rcp
from trajlib_models.grftrajrec.road_tables import RoadTables
from trajlib_models.grftrajrec.settings import GrfSettings
from trajlib_models.trainable import Batch


class GrfNet(nn.Module):
    """A batch of windows in, and each slot's likeliest edges out."""

    def __init__(self, settings: GrfSettings, network: Network, stored: StoredModel) -> None:
        super().__init__()
        arrays = stored.arrays
        vehicles = len(stored.info["vehicles"])
        self.roads = RoadTables(network, arrays, settings.least_passes)
        self.encoder = Encoder(settings, arrays, self.roads.rows, vehicles, gap_width(stored))
        self.decoder = Decoder(settings, self.roads.rows, gap_width(stored))

    def forward(self, batch: Batch) -> Decoded:
        """Encode the fixes, then decode the slots."""
        rcp = Rcp(batch["rcp_key"], batch["rcp_value"])
        return self.decoder(self.roads, rcp, batch, *self.encoder(self.roads, rcp, batch))
