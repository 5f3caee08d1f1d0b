"""Trains a model from a config. Spark starts only if the history has to be prepared."""

from trajlib.config.city import Config
from trajlib.fleet.areas import read_shapes
from trajlib.learning.prepared import History, history_feed
from trajlib.learning.store import Store, path_of
from trajlib.report.curves import offer_page, training_page
from trajlib.roads.sources import configured_roads
from trajlib_models.training.versions import train, trainable
lazy from trajlib.spark.jobs.history import prepare_history


def train_model(config: Config, minutes: float, *, is_experiment: bool = False) -> str:
    """Add a version of the config's model to the store, and say how it scored."""
    if config.model == "auto":
        usual = "routetiming" if config.roads else "trajweaver"
        config = config.model_copy(update={"model": usual})
    history_feed(config)
    trainable(config)
    network = configured_roads(config.roads)
    history = History.open(config, network) or prepare_history(config)
    history.zones = config.zones and read_shapes(config.zones)
    outcome = train(config, history, minutes, is_experiment=is_experiment)
    store = Store(str(config.model_store))
    path = path_of(outcome.pinned)
    offer_page(training_page(store.describe(path)), f"{store.location}/{path}.html")
    return outcome.summary
