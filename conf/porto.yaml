# The public Porto taxi data (ECML/PKDD 2015): one row per trip, with a fix every 15 s.
# Relative paths start at this file. docs/config.md lists every setting.
city: porto
timezone: Europe/Lisbon
step_s: 5
roads: {path: ../data/porto.osm.pbf}
feed:
  path: ../data/train.csv
  columns: {trip: TRIP_ID, vehicle: TAXI_ID, time: TIMESTAMP, polyline: POLYLINE}
  polyline_step_s: 15
  keep: [CALL_TYPE, ORIGIN_STAND]
history:
  path: ../data/train.csv
  columns: {trip: TRIP_ID, vehicle: TAXI_ID, time: TIMESTAMP, polyline: POLYLINE}
  polyline_step_s: 15
model_store: ../data/trained/
warehouse: ../data/warehouse/
