"""Tables as the first format's release wrote them, through Spark, open whole and take new dates."""

import datetime
from pathlib import Path

import pandas as pd

import trajlib
from tests.spark.job import drive
from trajlib.cli import main

DAYS = [datetime.date(2025, 6, day) for day in (1, 2)]
EAST = [(x, 0) for x in range(-1500, 1500, 500)]
CITY = "São Tomé's 1"  # Spark and delta-rs escape these letters differently.
FORMAT_1 = [line.split() for line in (Path(__file__).parent / "format-1.txt").open()]


def test_a_warehouse_of_the_first_format(job, spark, capsys):
    job.settings["city"] = CITY
    job.settings["feed"]["path"] = "feed/{date}"
    for date in DAYS:
        job.write(drive(f"{date} 09:00", EAST).to_csv(index=False) + "junk\n", f"feed/{date}/a.csv")
    assert job.run(DAYS[0], "warehouse=new") == 0
    for table, *columns in FORMAT_1:
        rows = spark.read.format("delta").load(str(job.folder / "new" / table))
        names = (column.partition(":")[0] for column in columns)
        commented = (rows[name].alias(name, metadata={"comment": "As it was."}) for name in names)
        writer = rows.select(*commented).write.format("delta")
        if table not in ("runs", "edges"):
            writer = writer.partitionBy("city", "date")
        if table == "points":
            writer = writer.option("delta.dataSkippingStatsColumns", "time")
        writer.save(str(job.folder / "warehouse" / table))

    config = job.folder / "city.yaml"
    sedona = trajlib.open_sedona(config)
    for table, *_ in FORMAT_1:
        assert len(trajlib.read_table(config, table)) == len(job.read(table, "new")) > 0
        assert sedona.view(table).count() == len(job.read(table, "new"))

    job.write(drive(f"{DAYS[0]} 09:00", [(0, 0)] * 6), f"feed/{DAYS[0]}/a.csv")
    assert job.run(DAYS[0]) == 1
    assert "0 metres between fixes where it had 2,5" in capsys.readouterr().err
    job.write(
        drive(f"{DAYS[0]} 09:00", EAST).to_csv(index=False) + "junk\n", f"feed/{DAYS[0]}/a.csv"
    )
    assert job.run(DAYS[0], until=DAYS[1]) == job.run(DAYS[0], "warehouse=new", until=DAYS[1]) == 0
    assert job.contents() == job.contents("new")
    assert main(["maintain", *job.arguments(DAYS[0])[:2]]) == 0
    assert job.contents() == job.contents("new")
    in_spark = trajlib.open_warehouse(config)
    for table in ("points", "rejects", "runs"):
        assert in_spark.table(table).count() == len(job.read(table))
    runs = trajlib.open_sedona(config).view("runs").to_pandas()
    assert sorted(runs.provisional.isna()) == [False, False, False, True]
    assert set(pd.unique(runs.city)) == {CITY}
