"""A city's settings, checked all at once, and frozen."""

from typing import Annotated, Any, Literal

from pydantic import Field

from trajlib.config.feed import FeedConfig
from trajlib.config.kernel_settings import LONGEST_SETTING_S, MAX_OFF_DUTY_S, Rules, Tuning
from trajlib.config.roads import RoadsConfig
from trajlib.config.section import Crs, Location, Section, Share, Timezone

TASKS_PER_GPU = 2
SHORTEST_STEP_S = 0.1


class CleaningConfig(Section):
    """What counts as a jump, and where unnamed trips end."""

    max_speed_mps: float = Field(Rules().max_speed_mps, gt=0)
    trip_gap_s: float = Field(Rules().trip_gap_s, gt=0, le=LONGEST_SETTING_S)
    stay_s: float = Field(Rules().stay_s, gt=0, le=LONGEST_SETTING_S)
    stay_radius_m: float = Field(Rules().stay_radius_m, ge=0)
    shortest_wait_s: float = Field(Rules().shortest_wait_s, gt=0, le=LONGEST_SETTING_S)
    off_duty_s: float = Field(Rules().off_duty_s, gt=0, le=MAX_OFF_DUTY_S)

    @property
    def rules(self) -> Rules:
        """The same, as kernels take it."""
        return Rules(**self.model_dump())


class MatchingConfig(Section):
    """What the matcher assumes of the fleet."""

    gps_noise_m: float = Field(Tuning().gps_noise_m, ge=1, le=50)

    @property
    def tuning(self) -> Tuning:
        """The same, as kernels take it."""
        return Tuning(gps_noise_m=self.gps_noise_m)


class ChecksConfig(Section):
    """When a date is too broken to write."""

    max_broken_share: Share = 0.5
    min_matched_share: Share = 0.2
    max_rejected_share: Share = 0.7
    min_volume_share: Share = 0.5
    max_lost_share: Share = 0.1
    max_median_snap_m: float = Field(30.0, gt=0)


type Pattern = Literal["random", "uniform", "block"]


class TrainingConfig(Section):
    """How the history is split and thinned, and the settings of each model by its name."""

    seed: int = Field(0, ge=0, lt=2**31)
    validation_share: float = Field(0.05, gt=0, lt=0.5)
    test_share: float = Field(0.05, gt=0, lt=0.5)
    patterns: dict[Pattern, Annotated[float, Field(gt=0)]] = Field(
        {"random": 0.6, "uniform": 0.25, "block": 0.15}, min_length=1
    )
    recent_days: int = Field(56, ge=1, le=1000)
    most_trips: int = Field(1_000_000, ge=100)
    one_in: tuple[Annotated[float, Field(ge=1)], ...] = ()
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)


class AreaConfig(Section):
    """A file of polygons."""

    path: Location
    layer: str | None = None
    crs: Crs | None = None  # Of a file that declares none.


class ZonesConfig(AreaConfig):
    """A file of named polygons."""

    name: str = "name"


class Config(Section):
    """Everything about one city."""

    city: Annotated[str, Field(pattern=r"^\w[\w .'-]*$")]
    timezone: Timezone
    step_s: float = Field(15, ge=SHORTEST_STEP_S, le=86_400)
    model: str = "auto"
    off_map_model: str | None = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    tasks_per_gpu: int = Field(TASKS_PER_GPU, ge=1, le=64)
    roads: RoadsConfig | None = None
    feed: FeedConfig
    history: FeedConfig | None = None
    service_area: AreaConfig | None = None
    zones: ZonesConfig | None = None
    cleaning: CleaningConfig = CleaningConfig()
    matching: MatchingConfig = MatchingConfig()
    checks: ChecksConfig = ChecksConfig()
    training: TrainingConfig = TrainingConfig()
    warehouse: Location
    model_store: Location | None = None
    catalog: Annotated[str, Field(pattern=r"^\w+(\.\w+)?$")] | None = None
    partitions: Annotated[int, Field(ge=1, le=100_000)] | None = None
    spark: dict[str, str | bool] = Field(default_factory=dict)
